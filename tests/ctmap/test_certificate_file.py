from base64 import b64encode

import pytest

from common.errors import Refused
from ctmap.certificate_file import read_certificates
from ctmap.description import pem
from tests.support.logs import cert

DER = cert("a.example").der
PEM = pem(DER)
KEY = PEM.replace("CERTIFICATE", "PRIVATE KEY")


@pytest.mark.parametrize(
    "data",
    [
        DER,
        b64encode(DER) + b"\n",
        PEM.replace("\n", "\r\n").encode("utf-8-sig"),
        f"caf\xe9\n{PEM}".encode("latin-1"),
        f"0 s:CN = a.example\n{KEY}{PEM}---\n".encode(),
        PEM.replace("CERTIFICATE", "TRUSTED CERTIFICATE").encode(),
    ],
    ids=range(6),
)
def test_file_as_people_save_it_gives_the_certificate(tmp_path, data):
    (tmp_path / "c").write_bytes(data)
    assert read_certificates(tmp_path / "c") == [DER]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (KEY.encode(), "holds a PRIVATE KEY"),
        (DER[:-5], "truncated"),
        (b"<html>", "neither PEM nor DER"),
        (PEM.encode("utf-16"), "not UTF-16"),
        (bytes(17 << 20), "larger than"),
    ],
    ids=range(6),
)
def test_other_file_is_refused_with_the_cause(tmp_path, data, cause):
    (tmp_path / "c").write_bytes(data)
    with pytest.raises(Refused, match=cause):
        read_certificates(tmp_path / "c")


def test_joined_der_files_give_each_certificate(tmp_path):
    other = cert("b.example").der
    (tmp_path / "c").write_bytes(DER + other + b"\0\0\0")
    assert read_certificates(tmp_path / "c") == [DER, other + b"\0\0\0"]
