"""Opening a bundle: its text, and a checksum of the file taken on the way."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path
from typing import IO, Any

from isal import igzip, isal_zlib
from xxhash import xxh3_128

_BLOCK = 1 << 18
GZIP_ERRORS: tuple[Any, ...] = (EOFError, BadGzipFile, isal_zlib.error, zlib.error)
_OTHER_PACKINGS = (".tar.gz", ".zst", ".xz", ".bz2", ".zip")
_OTHER_CONTENTS = {
    (b"{", b"["): "it holds JSON",
    (b"<",): "it holds HTML or XML",
    (b"\x1f\x8b",): "it was packed twice",
    (b"\xff\xfe", b"\xfe\xff"): "it holds UTF-16 text",
}
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
START_SIZE = 64  # enough of the text to tell what else it is


class UnreadableBundle(Exception):
    """The message is the reason that the operator sees."""


def is_packed(path: Path) -> bool:
    """Whether this is a gzip file, and not a loose one that may still grow."""
    name = path.name.lower()
    for ending in _OTHER_PACKINGS:
        if name.endswith(ending):
            raise UnreadableBundle(f"a {ending} file is not read. Unpack it, and pack it with gzip")
    if name.endswith(".csv") and path.parent.name.lower() == "bundled":
        raise UnreadableBundle("a .csv file in bundled/ is not read. Pack it with gzip")
    return name.endswith(".gz")


def without_rows(start: bytes) -> UnreadableBundle:
    """The error for a text that begins like this, and in which no line starts a row."""
    text = start.removeprefix(BYTE_ORDER_MARK).lstrip()
    known = (cause for marks, cause in _OTHER_CONTENTS.items() if text.startswith(marks))
    other = "none begins with a URL and a log index" if start else "it unpacks to nothing"
    return UnreadableBundle(f"no line starts a row: {next(known, other)}")


class _Summed(io.RawIOBase):
    def __init__(self, file: io.FileIO, checksum: xxh3_128) -> None:
        self._file, self._checksum = file, checksum

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._file.readinto(buffer) or 0
        except OSError as error:
            raise UnreadableBundle(error.strerror) from None
        self._checksum.update(memoryview(buffer)[:size])
        return size


@contextmanager
def open_bundle(path: Path) -> Iterator[tuple[IO[bytes], xxh3_128]]:
    """Only faults of this file become UnreadableBundle: a full scratch disk is not one."""
    packed = is_packed(path)
    try:
        file = io.FileIO(path)
    except OSError as error:
        raise UnreadableBundle(error.strerror) from None
    checksum = xxh3_128()
    with file:
        text: Any = io.BufferedReader(_Summed(file, checksum), _BLOCK)
        if packed:
            if not text.peek(1):
                raise UnreadableBundle("the file is empty")
            text = io.BufferedReader(igzip.IGzipFile(fileobj=text), _BLOCK)
        try:
            yield text, checksum
        except GZIP_ERRORS as error:
            raise UnreadableBundle(f"gzip: {error}") from None


def checksum_of(path: Path) -> str:
    checksum = xxh3_128()
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            checksum.update(block)
    return checksum.hexdigest()
