"""Finding one certificate in a bundle."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ctmap.bundle_file import is_packed, open_bundle
from ctmap.certificate import decode
from ctmap.der import Unreadable
from ctmap.ids import digest
from ctmap.rows import Row, read_rows

_BLOCK = 4 << 20


class Place(NamedTuple):
    line: int
    log_index: int
    is_leaf: bool  # or it stands in the row's chain


def first_place(path: Path, id_: bytes, der: bytes | None) -> Place | None:
    """With the DER, most bundles need no decoding. Raises UnreadableBundle."""
    # The last letters of base64 can be written in several ways.
    if der and not _holds(path, b64encode(der)[:-4]):
        return None
    with open_bundle(path) as (text, _):
        for row in read_rows(text, not is_packed(path)):
            for number, member in enumerate(_ids(row)):
                if member == id_ and row.log_index:
                    return Place(row.line, int(row.log_index[-40:]), number == 0)
    return None


def _holds(path: Path, wanted: bytes) -> bool:
    with open_bundle(path) as (text, _):
        seen = b""
        while block := text.read(_BLOCK):
            seen = seen[-len(wanted) :] + block
            if wanted in seen:
                return True
    return False


def _ids(row: Row) -> Iterator[bytes]:
    with suppress(Unreadable):
        for text in (row.leaf, *row.chain.split(b";")):
            yield digest(decode(text))
