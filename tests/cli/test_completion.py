import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from cli.completion import log_names
from tests.support.logs import write_log
from tests.support.maps import CHECKOUT


def test_the_shell_is_offered_plain_log_names_without_a_heavy_import(tmp_path):
    for folder in ("https:__ct.example.org_logs_tiny", "tidy", "other", "ti $(x)*"):
        write_log(tmp_path / "usb", folder=folder)
    (tmp_path / "usb" / "tin").mkdir()
    Path("ingest.toml").write_text('source = "usb"')
    shell = {"_INGEST_COMPLETE": "complete_bash", "COMP_WORDS": "ingest run --server ti"}
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "cli"],
        env=os.environ | shell | {"COMP_CWORD": "3", "PYTHONPATH": str(CHECKOUT)},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["tidy", "tiny"]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "cli.completion" in imported
    assert not imported & {"prefect", "sqlalchemy", "numpy", "pymysql"}


def test_the_store_stands_in_for_a_source_elsewhere(tmp_path):
    write_log(tmp_path / "store")
    Path("ingest.toml").write_text("not toml")
    assert log_names(SimpleNamespace(params={"source": "host:logs", "store": "store"})) == ["tiny"]
    assert log_names(SimpleNamespace(params={})) == []
