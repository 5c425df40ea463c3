import pytest

from common.errors import Refused
from ctmap.bundles import bundle_named
from ctmap.logs import Log, choose_folders, coverage

LOGS = [Log(f"https:__ct.example_{path}", "", ()) for path in ("eu_xenon", "us_xenon", "argon_")]


def test_coverage_names_gaps_and_overlaps():
    names = ["10-19", "0-9", "15-30", "5000000000-5000000001", "9-3"]
    found = coverage(bundle_named(f"bundled/{name}.gz", 0, 0) for name in names)
    assert (found.size, found.gaps, found.overlaps) == (31, [(31, 4_999_999_999)], [(15, 19)])


@pytest.mark.parametrize("name", ["argon", "https://ct.example/argon/", LOGS[2].folder])
def test_log_is_chosen_by_short_name_url_or_folder(name):
    assert choose_folders(LOGS, name) == [LOGS[2]]


@pytest.mark.parametrize(
    ("name", "message"), [("xenon", "eu_xenon, .*us_xenon"), ("argen", "mean argon")]
)
def test_unclear_name_is_refused_with_the_choices(name, message):
    with pytest.raises(Refused, match=message):
        choose_folders(LOGS, name)


USUAL_NAMES = {
    "ct.googleapis.com/logs/eu1/xenon2027h1": "xenon2027h1",
    "ct2026-a.trustasia.com/log2026a": "log2026a",
    "hetu2027.trustasia.com/hetu2027": "hetu2027",
    "wyvern.ct.digicert.com/2027h1": "wyvern2027h1",
    "yeti2025.ct.digicert.com/log": "yeti2025",
    "log.sycamore.ct.letsencrypt.org/2027h1": "sycamore2027h1",
    "oak.ct.letsencrypt.org/2026h1": "oak2026h1",
    "tuscolo2027h1.sunlight.geomys.org": "tuscolo2027h1",
    "halloumi2026h2a.log.ct.ipng.ch": "halloumi2026h2a",
    "ct.example.org/2028": "2028",
    "ct.example.org": "ct.example.org",
}


@pytest.mark.parametrize(("address", "name"), USUAL_NAMES.items())
def test_a_log_has_its_usual_name(address, name):
    logs = {each: Log(f"https://{each}".replace("/", "_"), "", ()) for each in USUAL_NAMES}
    assert logs[address].name == name
    assert choose_folders([*logs.values()], name.upper()) == [logs[address]]
    assert choose_folders([logs[address]], address.rpartition("/")[2]) == [logs[address]]
