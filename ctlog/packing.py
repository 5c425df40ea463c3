"""Unpacking what a log sent, within a limit."""

import io

from isal import igzip, isal_zlib

from common.text import size_text
from ctlog.errors import TooMuch, Withheld
from ctmap.bundle_file import GZIP_ERRORS

_GZIP = b"\x1f\x8b"


def too_large(limit: int) -> Withheld:
    return Withheld(f"the reply is larger than {size_text(limit)}")


def gunzipped(data: bytes, limit: int) -> bytes:
    try:
        unpacker = isal_zlib.decompressobj(31)
        plain: bytes = unpacker.decompress(data, limit + 1)
        if len(plain) <= limit and (unpacker.unused_data or not unpacker.eof):
            plain = igzip.IGzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    except GZIP_ERRORS:
        raise TooMuch("the reply's gzip is cut or damaged") from None
    if len(plain) > limit:
        raise too_large(limit)
    return plain


def plain(data: bytes, limit: int) -> bytes:
    """For JSON and data tiles, which never begin like gzip. A packed file can be packed again."""
    for _ in range(2):
        if data.startswith(_GZIP):
            data = gunzipped(data, limit)
    return data
