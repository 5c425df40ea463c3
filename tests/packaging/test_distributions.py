"""Every way to install brings all of the product."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.maps import CHECKOUT

PACKAGES = {file.parent.name for file in CHECKOUT.glob("*/__init__.py")} - {"tests"}


def test_docker_build_is_given_every_package():
    given = {line.removeprefix("!") for line in (CHECKOUT / ".dockerignore").read_text().split()}
    assert given >= {*PACKAGES, "native"}


@pytest.mark.slow
def test_wheel_from_the_sdist_is_whole_and_runs_outside_the_checkout(tmp_path, monkeypatch):
    # A folder that stays, so that the crate's dependencies are compiled once.
    monkeypatch.setenv("CARGO_TARGET_DIR", str(CHECKOUT / "native" / "target" / "packaging"))
    for setting, value in {"OPT_LEVEL": "0", "LTO": "off", "CODEGEN_UNITS": "16"}.items():
        monkeypatch.setenv(f"CARGO_PROFILE_RELEASE_{setting}", value)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT / "native"))
    build = "import sys, backend; backend.build_sdist(sys.argv[1])"
    subprocess.run([sys.executable, "-c", build, tmp_path], cwd=CHECKOUT, check=True)
    monkeypatch.delenv("PYTHONPATH")
    pip, [sdist] = [sys.executable, "-m", "pip"], tmp_path.glob("*.tar.gz")
    alone = ["--no-deps", "--no-index", "--no-cache-dir"]
    subprocess.run([*pip, "wheel", *alone, "--no-build-isolation", sdist], check=True)

    [wheel] = tmp_path.glob("*-cp311-abi3-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = (file for name in PACKAGES for file in (CHECKOUT / name).rglob("*") if file.is_file())
    assert packed == {str(file.relative_to(CHECKOUT)) for file in files if file.suffix != ".pyc"}

    subprocess.run([*pip, "install", *alone, "--target", "installed", wheel], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))
    where = "import ctmap._native as core; print(core.__file__)"
    assert subprocess.check_output([sys.executable, "-c", where], text=True).startswith(
        str(tmp_path)
    )
    demo = ["installed/bin/ingest", "demo", "--rows", "200"]
    told = subprocess.check_output(demo, text=True)
    assert "with that of row 199" in " ".join(told.split())
