import pytest

from tests.support.commands import ingest
from tests.support.logs import ca, cert, write_log

HOSTILE = "\x1b[2J[bold]'; DROP--\n.example"
ISSUER = ca("Issuer")


@pytest.fixture
def filled(map_, tmp_path):
    map_.run(write_log(tmp_path / "source", [(cert(HOSTILE), ISSUER), (cert("b.example"),)]))
    return map_


def test_proofs_of_presence_and_absence(filled):
    present = ingest(filled, "proof", HOSTILE, "--json").json
    assert (present["present"], present["valid"]) == (True, True)
    assert {each["id"] for each in present["certificates"]} == {
        cert(HOSTILE).id.hex(),
        ISSUER.id.hex(),
    }
    shown = ingest(filled, "proof", f"x{HOSTILE}").stdout
    assert shown.startswith("x\\x1b[2J[bold]'; DROP--\\n.example is absent.")
    assert "The proof is valid" in shown
    filled.sql("UPDATE domain_payloads SET cert_ids = REVERSE(cert_ids)")
    assert not ingest(filled, "proof", "b.example", "--json", status=1).json["valid"]


def test_reset_asks_first(filled):
    assert "--yes" in filled.cli("db", "reset", status=2).stderr
    assert filled.count("certs") == 3


def test_reading_where_there_is_no_map_creates_nothing(map_, tmp_path):
    assert "There is no map" in map_.cli("status", status=2, INGEST_DB="").stderr
    assert not (tmp_path / "data").exists()


def test_config_shows_origins_and_no_password(map_):
    shown = map_.cli(
        "config", "--workers", 7, "--json", INGEST_DB="mysql://u:secret@db.invalid/map"
    )
    assert shown.json["settings"]["workers"] == {"value": 7, "origin": "--workers"}
    assert shown.json["settings"]["db"] == {
        "value": "map at db.invalid:3306",
        "origin": "INGEST_DB",
    }
    assert "secret" not in shown.stdout + shown.stderr
