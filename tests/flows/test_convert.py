"""Clients find every certificate by default, also in a map that was made with F-PKI's rule."""

import pytest

from common.errors import IngestError, Refused
from db.schema import own_tables
from flows.convert import convert
from tests.support.commands import ingest
from tests.support.faults import FaultIn, killed
from tests.support.logs import Model, ca, cert, sha, write_log

ISSUER = ca("www.issuer.example", shards=2)
LEAVES = (
    cert("*.a.example", "www.a.example", shards=2),
    cert("*.www.b.example", "a.example", shards=2),
    cert("www.www.c.example", shards=2),
    cert("Login.MySite.org.", shards=2),
)
ROWS = [(leaf, ISSUER) for leaf in LEAVES]
PLAIN = Model(link_looked_up=False).run(ROWS).fingerprint()
LINKED = Model().run(ROWS).fingerprint()


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "source", ROWS)


@pytest.fixture
def fpkis_map(map_, log):
    assert map_.run(log, link_looked_up=False).unfindable == 3
    map_.sql(f"DROP TABLE {', '.join(table.name for table in own_tables())}")
    return map_


def converted(map_, wanted):
    map_.flow(convert, parameters={"link_looked_up": wanted})
    return map_.fingerprint()


def test_default_stays_with_the_map_and_verify_knows_it(map_, tmp_path):
    assert map_.run(write_log(tmp_path, ROWS[:1])).unfindable == 0
    log = write_log(tmp_path, ROWS[:1], ROWS[1:])
    with pytest.raises(Refused, match="ingest db convert --no-link-looked-up"):
        map_.run(log, link_looked_up=False)
    assert map_.run(log).unfindable == 0
    assert (map_.fingerprint(), "converted" in map_.heard) == (LINKED, False)
    assert not map_.verify(folders=[log]).problems
    map_.sql("DELETE FROM domain_certs WHERE domain_id = %s", sha(b"b.example"))
    assert map_.problems(sample=True)["missing_link"] == 1
    assert not map_.problems(repair=True)
    assert map_.fingerprint() == LINKED


def test_first_run_converts_as_its_dry_run_forecasts_and_outlasts_a_kill(fpkis_map, log):
    map_ = fpkis_map
    plan = ingest(map_, "run", log, "--dry-run", "--json").json
    assert plan["conversion"] and any("would convert" in note for note in plan["notes"])
    killed(FaultIn("check domains: LOAD DATA", 2), lambda: map_.run(log))
    assert "The map is converted first" in map_.heard
    map_.run(log)
    assert map_.fingerprint() == LINKED
    assert ingest(map_, "run", log, "--dry-run", "--json").json["conversion"] is None


def test_false_keeps_fpkis_map_until_the_setting_is_true(fpkis_map, log):
    fpkis_map.run(log, link_looked_up=False)
    fpkis_map.run(log)
    assert fpkis_map.fingerprint() == PLAIN
    fpkis_map.run(log, link_looked_up=True)
    assert fpkis_map.fingerprint() == LINKED


def test_conversion_goes_both_ways_and_no_run_undoes_it(map_, log):
    map_.run(log)
    assert converted(map_, False) == PLAIN
    assert (map_.run(log).idle, map_.fingerprint()) == (True, PLAIN)
    assert converted(map_, True) == LINKED


def test_conversion_hides_no_loss_and_waits_for_the_bundles_that_mend_it(fpkis_map, log, tmp_path):
    fpkis_map.sql("DELETE FROM certs WHERE cert_id = %s", LEAVES[0].id)
    before = fpkis_map.fingerprint()
    with pytest.raises(IngestError, match=r"not converted.*verify"):
        fpkis_map.run(write_log(tmp_path, ROWS[2:], folder="other"))
    assert fpkis_map.fingerprint() == before
    fpkis_map.run(log)
    assert fpkis_map.fingerprint() == LINKED


@pytest.mark.parametrize("link_looked_up", [None, False])
def test_questions_go_by_what_a_browser_asks(map_, log, link_looked_up):
    map_.run(log, link_looked_up=link_looked_up)
    leaf, is_linked = LEAVES[-1].id.hex(), link_looked_up is None

    def ids(domains):
        return [each["id"] for domain in domains for each in domain["certificates"]]

    assert leaf in ids(
        ingest(map_, "lookup", "mysite.org", "--subdomains", "--json").json["subdomains"]
    )
    found = ingest(map_, "lookup", "LOGIN.mysite.org.", "--json").json
    assert (found["name"], ids(found["domains"])) == ("login.mysite.org", [leaf] * is_linked)
    found_by = ingest(map_, "cert", leaf, "--json").json["found_by"]
    assert found_by == ["Login.MySite.org."] * is_linked
