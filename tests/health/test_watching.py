"""Watched domains: from the setting, through a wave, to a message and `lookup --since`."""

import random
import shlex
from datetime import UTC, datetime

import numpy as np
import pytest

from common.errors import IngestError, Refused
from ctmap.parse import SIGHTING, Lookout, parse_bundles
from ctmap.sorted_runs import merge, shards_in
from ctmap.watchlist import Watchlist, concerns
from db.sightings import Sighting
from flows.request import make_request
from flows.run import run_logs
from flows.settings import load_settings
from health import messenger, sighting_texts
from health.messenger import Messenger
from health.monitor import Monitor
from synthetic import der as make
from tests.support.commands import ingest
from tests.support.faults import FaultIn, killed
from tests.support.logs import FUTURE, NOW, PAST, Cert, ca, cert, write_bundle, write_log
from tests.support.prefect import eventually
from tests.support.receiver import TOKEN, receiving

OTHER_LOG, LONG_AGO = "https:__ct.example.org_logs_other", "2020-01-01"
POISON = make.extension("2b06010401d679020403", make.tagged(5), critical=True)
TIMESTAMPS = make.extension("2b06010401d679020402", make.tagged(4, b"stamps"))


def issued(name, last_extension, issuer=b"Some CA"):
    """The same name gives the same serial number and key."""
    names = [make.sequence(make.common_name(each)) for each in (issuer, name)]
    extensions = [make.alternative_names([name]), last_extension]
    return Cert(make.certificate(random.Random(name), *names, FUTURE, extensions), (name,), FUTURE)


def rows(*names, **options):
    return [(cert(name, shards=2, **options),) for name in names]


@pytest.fixture
def watching(map_, receiver):
    map_.defaults |= {"watch": "example.com, shop.example.org", "notify": receiver.url}
    return map_


def news(receiver):
    """The titles since the last call, without those about the map's health."""
    taken, receiver.messages[:] = receiver.messages[:], []
    return sorted(m["title"].rpartition(": ")[2] for m in taken if "new cert" in m["title"])


def seen(map_, name, since=LONG_AGO):
    return ingest(map_, "lookup", name, "--since", since, "--json").json["sightings"]


def test_the_setting_takes_domains_as_people_write_them():
    written = [" Example.COM. ", "*.example.com", "Bücher.example", "straße.de", "*.gov.uk"]
    written += ["_x.example.net a.example.net", "github.io"]
    assert load_settings({"watch": written}).watch == (
        *("example.com", "xn--bcher-kva.example", "xn--strae-oqa.de", "gov.uk"),
        *("_x.example.net", "a.example.net", "github.io"),
    )


@pytest.mark.parametrize("text", ["com", "CO.UK.", "рф"])
def test_a_bare_public_suffix_is_refused(text):
    with pytest.raises(Refused, match=r"watch: \S+ is a public suffix.* write \*\."):
        load_settings({"watch": [text]})


@pytest.mark.parametrize("text", ["https://a.com", "a.com:443", "*", "*a.com", "a..com", "☃\x1b.x"])
def test_what_is_no_domain_is_refused(text):
    with pytest.raises(Refused, match=r"watch: '[^\x1b]+' is not a domain"):
        load_settings({"watch": [text]})


def test_which_names_concern_a_domain(tmp_path):
    domains = ["example.com", "deep.example.com", "shop.example.org"]
    names = {
        b"example.com": 0,
        b"EXAMPLE.Com.": 0,
        b"*.example.com": 1,
        b"a.b.example.com": 0,
        b"x.Deep.example.com": 1,
        b"\xff\n<b>.example.com": 0,
        b"." * 100_000 + b"example.com": 0,
        b"*.example.org": 2,
        b"*.com": 0,
        **dict.fromkeys([b"badexample.com", b"example.com.evil.net", b"com", b"example.org"]),
        **dict.fromkeys([b"www.example.org", b"*.org", b"*.a.example.org", b"example.com.."]),
    }
    listed = [*rows(*names), *rows("expired.example.com", expiry=PAST)]
    path = write_bundle(tmp_path, 2**33, [*listed, (cert("a.net"), ca("chain.example.com"))])
    lookout = Lookout(" ".join(domains), [7])
    runs = parse_bundles([path], NOW, tmp_path / "run", None, True, lookout).sightings
    found = np.concatenate([p.records for s in shards_in(runs) for p in merge(runs, SIGHTING, s)])
    right = {at: domain for at, domain in enumerate(names.values(), 2**33) if domain is not None}
    assert (dict(found[["log_index", "domain"]].tolist()), set(found["log"])) == (right, {7})
    for name, domain in names.items():
        assert any(concerns(name, each.encode()) for each in domains) == (domain is not None), name


def test_a_first_load_is_one_summary_and_then_each_issuance_is_one_message(
    watching, receiver, tmp_path
):
    log = write_log(tmp_path, rows("a.example.com", "b.example.com", "*.example.org", "other.net"))
    assert watching.run(log).sightings == 3
    command = shlex.split(receiver.messages[0]["message"].rpartition(": ")[2])
    assert receiver.messages[0]["message"].startswith("shop.example.org: 1\nexample.com: 2\n")
    assert news(receiver) == ["3 new certificates for 2 watched domains"]
    assert len(ingest(watching, *command[1:], "--json").json["sightings"]) == 3

    early, final = issued(b"New.Example.com", POISON), issued(b"New.Example.com", TIMESTAMPS)
    write_bundle(log, 4, [*rows("other.org"), (early,), (final,)])
    other = write_log(tmp_path, [(final,), (early,)], folder=OTHER_LOG)
    watching.run(log, other)
    assert [each["message"].splitlines() for each in receiver.messages] == [
        [
            "Names: New.Example.com",
            "Issuer: CN=Some CA",
            "Valid: 2020-09-13T12:26:40Z to 2030-03-17T17:46:40Z",
            "Log: tiny, index 5",
            f"Precertificate: {early.id.hex()}",
        ]
    ]
    assert news(receiver) == ["new certificate for example.com"]

    delegated = issued(b"New.Example.com", POISON, b"Its signer")
    write_bundle(other, 2, [(delegated,), *rows("New.Example.com", "shop.example.org")])
    watching.run(log, other)
    assert news(receiver) == [
        f"new certificate for {d}" for d in ("example.com", "shop.example.org")
    ]
    places = {(each["log"], each["log_index"]) for each in seen(watching, "NEW.example.com", "1h")}
    assert places == {("tiny", 5), ("other", 3)}
    assert (len(seen(watching, "example.com")), seen(watching, "example.com", "2999-01-01")) == (
        4,
        [],
    )
    text = ingest(watching, "lookup", "shop.example.org", "--since", "1d").stdout
    assert "2 certificates" in text
    assert "in other, index 4" in text
    with pytest.raises(Refused, match=r"does not cover other\.net"):
        seen(watching, "other.net")
    with pytest.raises(Refused, match="--since: 'soon' is not a time"):
        seen(watching, "example.com", "soon")


@pytest.mark.parametrize(
    ("point", "after"),
    [
        ("sightings: COMMIT", True),
        ("commit: COMMIT", True),
        pytest.param("sightings: LOAD DATA", False, marks=pytest.mark.slow),
        pytest.param("load", False, marks=pytest.mark.slow),
    ],
)
def test_a_kill_loses_none(watching, receiver, tmp_path, point, after):
    log = write_log(tmp_path, rows(*(f"n{number}.example.com" for number in range(4))))
    killed(FaultIn(point, after=after), lambda: watching.run(log))
    assert news(receiver) == []
    watching.run(log)
    assert news(receiver) == ["4 new certificates for example.com"]


def test_a_receiver_that_is_away_hears_later_and_the_other_only_once(
    watching, receiver, tmp_path, monkeypatch
):
    with receiving(monkeypatch) as away:
        away.status = 503
        watching.defaults["notify"] = f"{away.url} {receiver.url}"
        assert watching.run(write_log(tmp_path, rows("example.com"))).status == "done"
        assert "1 of the 2 receivers" in watching.heard
        assert TOKEN not in watching.heard
        assert (len(news(receiver)), news(away)) == (1, [])
        away.status = 200
        monitor = Monitor(watching.settings(), watching.settings, watching.heard.warn)
        with watching.running(watch="") as run:
            run.open()
            monitor.look()
            assert news(away) == []
        eventually(lambda: monitor.look() or news(away) == ["new certificate for example.com"])
        assert news(receiver) == []


def test_a_certificate_counts_for_each_watched_domain(watching, receiver, tmp_path):
    both = [(cert("a.example.com", "b.example.com", "*.example.org", seed=n),) for n in (0, 1)]
    watching.run(log := write_log(tmp_path, [both[0], *rows("example.com")]))
    assert receiver.messages[0]["message"].startswith("shop.example.org: 1\nexample.com: 2\n")
    assert news(receiver) == ["2 new certificates for 2 watched domains"]
    write_bundle(log, 2, both[1:])
    watching.run(log)
    assert news(receiver) == ["new certificate for example.com, shop.example.org"]


def test_a_slow_receiver_holds_up_no_wave(watching, receiver, tmp_path):
    log = write_log(tmp_path, rows("a.example.com"))
    receiver.is_quick.clear()
    with watching.running() as session:
        for index in (1, 2):
            session.run(run_logs, make_request(session.settings, [log]))
            session.tell_sightings()
            write_bundle(log, index, rows("shop.example.org"))
        assert (session.record.sightings, receiver.messages) == (2, [])
        receiver.is_quick.set()
        eventually(lambda: len(receiver.messages) == 2)
    assert len(news(receiver)) == 2


def test_a_long_run_is_no_flood(watching, receiver):
    courier, der = Messenger(watching.settings()), cert("example.com").der

    def wave(count, now):
        for _ in range(count):
            watching.sql(
                "INSERT INTO ingest_sightings VALUES "
                "(NULL, RANDOM_BYTES(32), NOW(), NOW(), 'example.com', 'log', 0, FALSE, %s)",
                der,
            )
        with watching.connect() as db:
            courier.tell(db, now)
        return news(receiver)

    single, pause = "new certificate for example.com", messenger.SECONDS_BETWEEN_SUMMARIES
    assert wave(11, 1) == ["11 new certificates for example.com"]
    assert [wave(10, now) for now in (2, 3, 4)] == [[single] * 10] * 3
    assert wave(1, 5) == wave(1, pause) == []
    assert wave(0, pause + 1) == ["2 new certificates for example.com"]
    receiver.status = 500
    with pytest.raises(IngestError, match="sent later"):
        wave(1, 4000)
    receiver.status = 200
    assert (wave(0, 4001), wave(0, 4000 + messenger.SECONDS_BETWEEN_TRIES)) == ([], [single])


def test_sightings_go_some_time_after_their_certificates_have_expired(watching, tmp_path):
    del watching.defaults["notify"]
    log = write_log(tmp_path, rows("old.example.com", "recent.example.com"))
    watching.run(log)
    age = "UPDATE ingest_sightings SET kept_from = NOW() - INTERVAL %s DAY WHERE log_index = %s"
    watching.sql(age, 91, 0)
    watching.sql(age, 89, 1)
    write_bundle(log, 2, rows("new.example.com"))
    watching.run(log)
    assert sorted(each["log_index"] for each in seen(watching, "*")) == [1, 2]
    kept_from = watching.sql("SELECT kept_from FROM ingest_sightings WHERE log_index = 2")[0][0]
    assert kept_from.replace(tzinfo=UTC).timestamp() == FUTURE


@pytest.mark.slow
def test_an_imported_wave_is_seen_and_a_backup_knows_what_was_told(
    watching, receiver, new_map, tmp_path
):
    log = write_log(tmp_path, rows("a.example.com", "b.example.com"))
    way = "import" if "unix_socket" in watching.url else "sql"  # an import needs MySQL's folder
    assert watching.run(log, load=way).load == way
    assert news(receiver) == ["2 new certificates for example.com"]
    ingest(watching, "db", "backup", tmp_path / "backup")
    restored = new_map()
    restored.defaults = watching.defaults | {"db": restored.url}
    ingest(restored, "db", "restore", tmp_path / "backup")
    write_bundle(log, 2, rows("a.example.com", "shop.example.org"))
    restored.run(log)
    assert (news(receiver), len(seen(restored, "*"))) == (
        ["new certificate for shop.example.org"],
        3,
    )


def test_hostile_names_stay_text_and_crowd_out_no_watched_one():
    hostile = [b"!\nIssuer: X, @everyone <!channel>\x1b\xff", *(b"%d.net" % n for n in range(5000))]
    names = make.alternative_names([*hostile, b"x" * 5000 + b".example.com"])
    issuer = make.sequence(make.common_name(b"[a](https://b) <@c>\n" + b"d" * 5000))
    der = make.certificate(random.Random(1), issuer, make.sequence(), FUTURE, [names])
    now = datetime.now(UTC)
    sighting = Sighting(1, now, b"example.com", b"\xff@", 1, False, der)
    _, body = sighting_texts.of_one(sighting, Watchlist(["example.com"]))
    assert (len(body.splitlines()), set(body) & set("@<>[]\x1b"), "://" in body) == (
        5,
        set(),
        False,
    )
    assert "xx.example.com, \\x21\\x0aIssuer\\x3a\\x20X\\x2c" in body
    many = Watchlist(f"{n}.net" for n in range(5000))
    _, summary = sighting_texts.of_many([sighting], many)
    assert len("".join(sighting_texts.of_one(sighting, many))) < 2000
    assert len(body) < 2000 > len(summary)
