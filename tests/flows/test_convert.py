from dataclasses import replace

import pytest

from common.errors import Refused
from flows.convert import convert
from tests.support.faults import FaultIn, killed
from tests.support.logs import Model, ca, cert, sha, write_log

ISSUER = ca("www.issuer.example", shards=2)
LINKS = {
    cert("*.a.example", "www.a.example", shards=2): [b"a.example"],
    cert("*.www.b.example", "a.example", shards=2): [b"b.example"],
    cert("www.www.c.example", shards=2): [b"www.c.example"],
}
ROWS = [(leaf, ISSUER) for leaf in LINKS]
PLAIN = Model().run(ROWS).fingerprint()
WIDER = [(replace(leaf, names=(*leaf.names, *more)), ISSUER) for leaf, more in LINKS.items()]
LINKED = Model().run(WIDER).fingerprint()


def converted(map_, wanted):
    map_.flow(convert, parameters={"link_looked_up": wanted})
    return map_.fingerprint()


def test_setting_stays_with_the_map_and_verify_knows_it(map_, tmp_path):
    assert map_.run(write_log(tmp_path, ROWS[:1]), link_looked_up=True).unfindable == 0
    log = write_log(tmp_path, ROWS[:1], ROWS[1:])
    with pytest.raises(Refused, match="ingest db convert --no-link-looked-up"):
        map_.run(log, link_looked_up=False)
    map_.run(log)
    assert map_.fingerprint() == LINKED
    assert not map_.verify(folders=[log]).problems
    map_.sql("DELETE FROM domain_certs WHERE domain_id = %s", sha(b"b.example"))
    assert map_.problems(sample=True)["missing_link"] == 1
    assert not map_.problems(repair=True)
    assert map_.fingerprint() == LINKED


def test_conversion_goes_both_ways_and_outlasts_a_kill(map_, tmp_path):
    assert map_.run(write_log(tmp_path, ROWS)).unfindable == 2
    assert map_.fingerprint() == PLAIN
    killed(FaultIn("check domains: LOAD DATA", 2), lambda: converted(map_, True))
    map_.smt()
    assert map_.fingerprint() == LINKED
    assert converted(map_, False) == PLAIN


def test_conversion_hides_no_loss(map_, tmp_path):
    map_.run(write_log(tmp_path, ROWS))
    map_.sql("DELETE FROM certs WHERE cert_id = %s", ROWS[0][0].id)
    before = map_.fingerprint()
    with pytest.raises(Refused, match="not converted"):
        converted(map_, True)
    assert map_.fingerprint() == before
