import pytest

from common.errors import Refused
from ctmap.logs import Log, bundle_named, choose_log, coverage

LOGS = [Log(f"https:__ct.example_{path}", "", ()) for path in ("eu_xenon", "us_xenon", "argon_")]


def test_coverage_names_gaps_and_overlaps():
    names = ["10-19", "0-9", "15-30", "5000000000-5000000001", "9-3"]
    found = coverage(bundle_named(f"bundled/{name}.gz", 0, 0) for name in names)
    assert (found.size, found.gaps, found.overlaps) == (31, [(31, 4_999_999_999)], [(15, 19)])


@pytest.mark.parametrize("name", ["argon", "https://ct.example/argon/", LOGS[2].folder])
def test_log_is_chosen_by_short_name_url_or_folder(name):
    assert choose_log(LOGS, name) is LOGS[2]


@pytest.mark.parametrize(
    ("name", "message"), [("xenon", "eu_xenon, .*us_xenon"), ("argen", "mean argon")]
)
def test_unclear_name_is_refused_with_the_choices(name, message):
    with pytest.raises(Refused, match=message):
        choose_log(LOGS, name)
