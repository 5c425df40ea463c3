"""Log lists, keys and archives."""

import json
import os
import zipfile
from base64 import b64encode, encodebytes

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from common.errors import IngestError, Refused
from ctlog.keys import public_key, read_key
from ctlog.static import tile_path
from synthetic import der as make
from tests.support import log_server as faults
from tests.support.fetching import both_kinds
from tests.support.live_logs import write_log_list


def test_tile_paths():
    assert tile_path(0, 7) == "tile/0/007"
    assert tile_path("data", 12_345, 8) == "tile/data/x012/345.p/8"
    assert tile_path(1, 1_000_067) == "tile/1/x001/x000/067"


def test_a_log_goes_by_any_of_its_names(lab):
    log = lab.log("static", 1, name="Tuscolo2036")
    names = ["tuscolo2036", "Test 'Tuscolo2036'", log.url, log.url[:-1], log.address, log.folder]
    assert [each.folder for each in lab.run(*names).results] == [log.folder]
    with pytest.raises(Refused, match="Did you mean Tuscolo2036"):
        lab.run("Tuscolo2037")
    lab.log("rfc6962", 1, name="Tuscolo2036")
    with pytest.raises(Refused, match="fits 2 logs"):
        lab.run("Tuscolo2036")


def test_a_log_goes_by_its_usual_name_and_by_its_listed_one(lab):
    one = lab.log("rfc6962", 1, name="wyvern.ct.digicert.com/2027h1")
    other = lab.log("static", 1, name="log.sycamore.ct.letsencrypt.org/2027h1")
    other.item["description"] = "Let's Encrypt 'Maple2027h1' log"
    write_log_list(lab.list, one, other)
    names = {"Wyvern2027h1": one, "sycamore2027h1": other, "maple2027h1": other}
    assert [lab.fetch(name).folder for name in names] == [log.folder for log in names.values()]
    assert lab.fetch(one).name == "wyvern2027h1"


def test_a_refusal_names_what_is_wrong_with_the_list(lab):
    log = lab.log("rfc6962", 1)
    log.item["key"] = "AAAA"
    write_log_list(lab.list, log)
    with pytest.raises(Refused, match="its key is no ECDSA"):
        lab.run("test2036")
    for text, place in [('{\n"operators": [\n{},\n]}', "line [34], column"), ("\n\xe9 ", "line 2")]:
        lab.list.write_text(text, "latin-1")
        with pytest.raises(Refused, match=place):
            lab.run("test2036")


@pytest.mark.parametrize(
    "change",
    [
        {"url": "../../escape"},
        {"url": "file:///nowhere"},
        {"url": "{0}../../escape"},
        {"url": "{0}a,b"},
        {"url": "{0}a\nb"},
        {"url": "{0}" + "a" * 300},
        {"url": "http://127.0.0.1:99999/"},
        {"url": 5},
        {"key": "AAAA"},
        {"log_id": "AAAA"},
        {"state": "usable"},
        {"temporal_interval": {"end_exclusive": "soon"}},
    ],
)
def test_a_hostile_entry_of_the_list_is_left_out(lab, tmp_path, change):
    good, bad = lab.log("rfc6962", 1), lab.log("rfc6962", 1, name="bad")
    bad.item |= {k: v.format(bad.address) if isinstance(v, str) else v for k, v in change.items()}
    write_log_list(lab.list, good, bad)
    assert len(lab.run(all_logs=True, as_of="2027-01-01").results) == 1
    assert "is left out" in lab.heard
    assert not bad.requests
    assert [each.name for each in lab.source.iterdir()] == [good.folder]


@pytest.mark.parametrize("text", ["", "<html>", "[]", '{"operators": [1]}', "[" * 100_000])
def test_a_file_that_is_no_list_is_refused(lab, text):
    lab.list.write_text(text)
    with pytest.raises(Refused, match="not a log list"):
        lab.run(all_logs=True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_as_an_editor_saves_it(lab, encoding):
    log = lab.log("rfc6962", 1)
    lab.list.write_text(lab.list.read_text(), encoding)
    assert lab.fetch(log).entries == 1


def test_a_downloaded_list_is_kept(lab, tmp_path):
    log, site = lab.log("rfc6962", 1), lab.log("static", 0, name="site")
    site.answer = lambda _: faults.Reply(lab.list.read_bytes())
    place = {"log_list": f"{site.address}list.json"}
    lab.fetch(log, **place)
    lab.fetch(log, **place)
    assert len(site.requests) == 1
    lab.fetch(lab.log("static", 1, name="newer"), **place)
    assert len(site.requests) == 2
    (cache,) = (tmp_path / "cache").rglob("*.json")
    os.utime(cache, (0, 0))
    site.fail("", faults.html, times=None)
    lab.fetch(log, **place)
    assert "An earlier copy is used" in lab.heard
    cache.unlink()
    with pytest.raises(IngestError, match="--log-list FILE"):
        lab.run(all_logs=True, **place)


@both_kinds
@pytest.mark.parametrize("form", ["der", "pem", "base64"])
def test_with_a_key_a_url_needs_no_list(lab, tmp_path, kind, form):
    log, key = lab.log(kind, 5), tmp_path / "key"
    lab.list.unlink()
    pem = b"-----BEGIN PUBLIC KEY-----\n%b-----END PUBLIC KEY-----\n" % encodebytes(log.public_key)
    forms = {"der": log.public_key, "pem": pem.replace(b"\n", b"\r\n")}
    key.write_bytes(forms.get(form, b64encode(log.public_key)))
    result = lab.fetch(log.address, key=key)
    assert result.entries == 5
    assert result.url.partition("//")[2] == log.url.partition("//")[2].rstrip("/")


def other_forms(der):
    """With a compressed point, or as PKCS #1, and the label for PEM."""
    key = public_key(der)
    if isinstance(key, rsa.RSAPublicKey):
        return key.public_bytes(Encoding.DER, PublicFormat.PKCS1), b"RSA PUBLIC KEY"
    point = key.public_bytes(Encoding.X962, PublicFormat.CompressedPoint)
    return make.sequence(der[2:23], make.tagged(3, b"\0", point)), b"PUBLIC KEY"


@pytest.mark.parametrize("kind", ["ecdsa", "rsa"])
def test_one_key_is_one_key_in_every_form(lab, tmp_path, kind):
    log, file = lab.log("static", 1, key=kind), tmp_path / "key"
    lab.fetch(log)
    der, label = other_forms(log.public_key)
    pem = b"-----BEGIN %b-----\n%b-----END %b-----\n" % (label, encodebytes(der), label)
    parameters = b"-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"
    for content in (der, der + b"\n", b"0 Public-Key:\n" + pem + b"pub:\n 04", parameters + pem):
        file.write_bytes(content)
        assert read_key(file) == log.public_key
    log.item["key"] = b64encode(der).decode()
    write_log_list(lab.list, log)
    log.grow(1)
    assert lab.fetch(log).entries == 1
    file.write_bytes(pem.replace(label, b"PRIVATE KEY"))
    with pytest.raises(Refused, match="holds a PRIVATE KEY"):
        read_key(file)


def test_a_log_cannot_name_itself_into_another_folder(lab, tmp_path):
    log, key = lab.log("sunlight"), tmp_path / "key"
    key.write_bytes(log.public_key)
    (lab.source / log.folder / "bundled").mkdir(parents=True)
    assert "calls itself https://127.0.0.1/sun" in lab.failure(log.address, key=key)
    log.fail("checkpoint", faults.body("../../up\n1\nAA==\n\n— a AA==\n".encode()))
    with pytest.raises(Refused, match="not a plain"):
        lab.run(log.address, key=key)


@pytest.mark.parametrize("layout", ["folder", "gzip", "zips", "one zip"])
def test_an_archive_is_read_like_its_log(lab, tmp_path, layout):
    log, place = lab.log("static", 600, indexed=layout == "folder"), tmp_path / "archive"
    if layout in ("folder", "gzip"):
        log.write_folder(place, gzip=layout == "gzip")
    else:
        log.write_zips(place, entries_each=256)
    lab.fetch(place / "000.zip" if layout == "one zip" else place)
    assert lab.holds(log)
    assert not log.requests


def test_an_archive_without_issuers_gives_no_chains(lab, tmp_path):
    log = lab.log("static", 10)
    lab.fetch(log.write_zips(tmp_path / "archive", issuers=False))
    assert [row[3:5] for row in lab.rows(log)] == [[log.columns(n)[3], b""] for n in range(10)]
    assert "no chains" in lab.heard


def test_an_archives_own_key_is_not_trusted(lab, tmp_path):
    log, key = lab.log("static", 10), tmp_path / "key"
    archive = log.write_folder(tmp_path / "archive")
    lab.list.write_text(json.dumps({"operators": []}))
    with pytest.raises(Refused, match=r"proves nothing: give --key FILE\.$"):
        lab.run(archive)
    key.write_bytes(log.public_key)
    lab.fetch(archive, key=key)
    assert lab.holds(log)


def test_a_damaged_archive_is_named(lab, tmp_path):
    log = lab.log("static", 300)
    folder = log.write_folder(tmp_path / "folder")
    tile = folder / "tile/data/000"
    tile.write_bytes(faults.flipped(tile.read_bytes(), 3))
    assert f"{tile}: its entries do not lead" in lab.failure(folder)
    zips = log.write_zips(tmp_path / "zips", entries_each=256)
    (zips / "001.zip").write_bytes(b"no zip")
    assert "001.zip cannot be opened" in lab.failure(zips)
    with zipfile.ZipFile(zips / "000.zip", "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr("checkpoint", bytes(2 << 20))
    with pytest.raises(Refused, match="larger than"):
        lab.run(zips)
