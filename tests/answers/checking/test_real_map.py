"""From logs through a fetch and a run to our responder, which must pass at each step."""

from tests.answers.checking.test_sample import ALL, ODD, counts
from tests.answers.responding import await_root, client_of, responder_of
from tests.support.commands import ingest
from tests.support.log_entries import entry_for, name_at


def test_our_own_map_passes_until_it_loses_an_entry(check, lab, map_, tmp_path, monkeypatch):
    monkeypatch.setattr("stages.map_server.GRACE_SECONDS", 0)
    soon = {9: entry_for([b"soon.example.net"], not_after=b"250101000000Z")}
    fetched = lab.log("static", 20, special=ODD | soon)
    lab.run(fetched.url)
    downloaded = lab.log("rfc6962", 40, name="other")
    damaged = b",".join([*downloaded.columns(33)[:3], b"!", b"", b"a,0.0,0.0\n"])
    rows = [damaged if index == 33 else downloaded.row(index) for index in range(30, 36)]
    downloaded.write_bundle(lab.source, 30, 37, rows)
    folders = [lab.source / log.folder for log in (fetched, downloaded)]
    map_.run(*folders, as_of="2024-01-01")

    with responder_of(map_) as responder, client_of(responder) as client:
        (tmp_path / "key").write_text(responder.public_key)

        def checked(*arguments, **options):
            await_root(client, map_)
            return check(*ALL, *arguments, target=responder.url, **options)

        found = checked(name_at(10))
        assert counts(found) == {"drawn": 23, "found": 21, "expired": 1, "unaskable": 1}
        assert found["names"][0] | {"not_in_answer": []} == (
            ingest(map_, "lookup", name_at(10), "--json").json
        )

        map_.prune(as_of="2026-01-01")
        found = checked()
        assert counts(found) == {"drawn": 23, "found": 20, "expired": 2, "unaskable": 1}
        assert found["head"]["follows"] < found["head"]["number"]

        fetched.grow(5)
        lab.run(fetched.url)
        other_entry = downloaded.row(0).replace(b",0,", b",39,", 1)
        downloaded.write_bundle(lab.source, 39, 39, [other_entry])
        map_.run(*folders)
        found = checked(status=1)
    assert (counts(found)["drawn"], counts(found)["missing"]) == (29, 1)
    entry = check(target=found["evidence"])["entry"]
    assert (entry["index"], entry["name"], entry["proved"]) == (39, name_at(39), False)
