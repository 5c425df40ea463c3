"""Finding Rust and a linker, or installing both from conda-forge.

As a program it runs cargo with them, on this crate: `python native/toolchain.py test`.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from functools import partial
from pathlib import Path

import platformdirs

from common.conda import installed
from common.errors import Refused

CRATE = Path(__file__).absolute().parent
_SERIES = "1.95"
_OPTIONAL_PARTS = ("fmt", "clippy")


def use_toolchain(*parts: str) -> None:
    """Put a cargo on PATH that can build the crate, and has these optional parts."""
    if not _is_usable(parts):
        os.environ["PATH"] = os.pathsep.join([str(_own_toolchain()), *os.get_exec_path()])


def _is_usable(parts: tuple[str, ...]) -> bool:
    """A distribution's Rust is often too old, and rustup's `cargo` can be there without one."""
    least = tomllib.loads((CRATE / "Cargo.toml").read_text())["package"]["rust-version"]
    return (
        bool(shutil.which("cc"))
        and min(_version_of("cargo"), _version_of("rustc")) >= _numbers(least)
        and all(_version_of("cargo", part) for part in parts)
    )


def _version_of(*command: str) -> list[int]:
    """Empty for a program that is missing or fails."""
    if not shutil.which(command[0]):
        return []
    return _numbers(subprocess.run([*command, "--version"], capture_output=True, text=True).stdout)


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)[:3]]


def _own_toolchain() -> Path:
    prefix = platformdirs.user_cache_path("ct-ingest", ensure_exists=True) / f"rust-{_SERIES}"
    say, way_out = partial(print, file=sys.stderr), f"put Rust {_SERIES} and a C compiler on PATH"
    try:
        return installed("rust", _SERIES, prefix, say, way_out, _set_up_linker)
    except Refused as refusal:
        sys.exit(str(refusal))


def _set_up_linker(prefix: Path) -> None:
    [linker] = prefix.glob("bin/*-conda-linux-gnu-gcc")
    linker.with_name("cc").symlink_to(linker.name)
    # With these, everything that it links would look for its libraries in this folder.
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        specs.unlink()


if __name__ == "__main__":
    use_toolchain(*(word for word in sys.argv[1:2] if word in _OPTIONAL_PARTS))
    os.environ["PYO3_PYTHON"] = sys.executable
    os.chdir(CRATE)
    os.execvp("cargo", ["cargo", *sys.argv[1:]])
