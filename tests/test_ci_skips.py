"""Which skipped tests fail CI, judged on real reports of pytest."""

import shutil
import subprocess
import sys

import pytest

from tests.support.maps import CHECKOUT

PASSES = "def test_passes(): pass\n"
NEEDS_DATA = "def test_needs_data(shared): pass\n"
NEEDS_MYSQL = "def test_needs_mysql(): pytest.skip('no MySQL')\n"
HEAD = """import pytest
import tests.support.reference_data
from tests.support.reference_data import shared
tests.support.reference_data.SHARED /= "absent"
"""


@pytest.mark.parametrize(
    ("tests", "has_data", "status"),
    [
        (PASSES + NEEDS_DATA, False, 0),
        (PASSES + NEEDS_DATA, True, 1),
        (PASSES + NEEDS_DATA + NEEDS_MYSQL, False, 1),
        (NEEDS_DATA, False, 1),
    ],
    ids=["without the data", "with the data", "another reason", "nothing ran"],
)
def test_only_missing_reference_data_excuses_a_skip(tmp_path, monkeypatch, tests, has_data, status):
    script = shutil.copytree(CHECKOUT / ".ci", tmp_path / "clone" / ".ci") / "check_skips.py"
    if has_data:
        (tmp_path / "shared").mkdir()
    (tmp_path / "test_some.py").write_text(HEAD + tests)
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    subprocess.run(
        [sys.executable, "-m", "pytest", "test_some.py", "--junitxml=report"], check=True
    )
    done = subprocess.run([sys.executable, script, "report"], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Skipped test_some.test_needs_data" in done.stdout
