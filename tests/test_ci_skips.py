"""Which skipped tests fail CI, and how CI hides programs from `make test`."""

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
    assert ("Skipped test_some.test_needs_data" in done.stdout) == (PASSES in tests)


@pytest.mark.parametrize(("elsewhere", "status"), [("copies", 0), ("other", 1)])
def test_a_skipped_test_may_run_in_another_step(tmp_path, elsewhere, status):
    skipped = '<testcase name="copies"><skipped message="not installed: rsync"/></testcase>'
    (tmp_path / "first").write_text(f'<testsuite><testcase name="passes"/>{skipped}</testsuite>')
    (tmp_path / "second").write_text(f'<testsuite><testcase name="{elsewhere}"/></testsuite>')
    done = subprocess.run([sys.executable, CHECKOUT / ".ci/check_skips.py", "first", "second"])
    assert done.returncode == status


def test_hidden_programs_are_not_found_and_the_others_are(tmp_path, monkeypatch):
    for name in ("tool-a", "tool-b", "other"):
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/absent:/usr/bin:/bin")
    look = "import shutil, sys; print(*filter(shutil.which, sys.argv[1:])); sys.exit(7)"
    command = [sys.executable, "-c", look, "tool-a", "tool-b", "other", "ls", "cat"]
    done = subprocess.run([CHECKOUT / ".ci/without", "tool-* ls", *command], capture_output=True)
    assert (done.returncode, done.stdout) == (7, b"other cat\n")
    assert (tmp_path / "tool-a").exists()
