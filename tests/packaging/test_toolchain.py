"""Which Rust is used. The programs here are stand-ins, which can only say their version."""

import subprocess
import sys

import pytest

from tests.support.maps import CHECKOUT

NEW = {"cargo": "1.99.0", "rustc": "1.99.0", "cc": "12.2.0"}


def put_programs(folder, versions, failing_on="nothing"):
    folder.mkdir(parents=True)
    for name, version in versions.items():
        script = f'[ "$1" != {failing_on} ] && echo {name} {version} in {folder.name}'
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)


@pytest.mark.parametrize(
    ("versions", "failing_on", "command", "is_used"),
    [
        (NEW, "nothing", "clippy", True),
        (NEW | {"cargo": "1.100.0-nightly", "rustc": "1.100.0"}, "nothing", "test", True),
        (NEW, "clippy", "test", True),
        (NEW, "clippy", "clippy", False),
        (NEW, "--version", "test", False),  # rustup's, with no toolchain behind it
        (NEW | {"rustc": "1.63.0"}, "nothing", "test", False),
        ({"cargo": "1.99.0", "rustc": "1.99.0"}, "nothing", "test", False),
        ({}, "nothing", "test", False),
    ],
)
def test_rust_on_path_is_used_only_if_it_will_do(tmp_path, versions, failing_on, command, is_used):
    put_programs(tmp_path / "system", versions, failing_on)
    own = tmp_path / "ct-ingest" / "rust-1.95"
    put_programs(own / "bin", NEW)
    (own / "installed").touch()
    said = subprocess.check_output(
        [sys.executable, CHECKOUT / "native" / "toolchain.py", command],
        env={"PATH": str(tmp_path / "system"), "XDG_CACHE_HOME": str(tmp_path)},
        text=True,
    )
    assert said.split()[-1] == ("system" if is_used else "bin")


def test_failed_install_names_its_cause_and_does_not_count_as_finished(tmp_path):
    failing = "class VirtualPackage:\n    def detect(): raise OSError('no route to the channel')\n"
    (tmp_path / "rattler.py").write_text(failing)
    done = subprocess.run(
        [sys.executable, CHECKOUT / "native" / "toolchain.py", "test"],
        env=dict.fromkeys(["PATH", "XDG_CACHE_HOME", "PYTHONPATH"], str(tmp_path)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "install rust from conda-forge: no route to the channel." in done.stderr
    assert not list(tmp_path.rglob("installed"))
