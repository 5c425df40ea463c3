"""The build backend: maturin, on a machine that may have neither Rust nor a linker."""

import os

from maturin import build_editable, build_sdist, build_wheel
from toolchain import use_toolchain

__all__ = ["build_editable", "build_sdist", "build_wheel"]

# Each hook runs in a process of its own, and all of them call cargo.
use_toolchain()
os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
