"""Writes down what the last release offers and stores. `record.sh` runs it inside that release."""

import gzip
import json
import os
import shutil
from datetime import datetime

import pytest

from report.store import save_run
from tests.released import LAST_RELEASE, RECORDED, interface, outputs, snapshots, stories
from tests.support.commands import ingest
from tests.support.faults import Fault, killed
from tests.support.live_logs import RecordedLog, write_log_list
from tests.support.logs import row_text, write_log
from tests.support.maps import Map
from tests.support.receiver import receiving

FOLDER = RECORDED / LAST_RELEASE


class Clock(datetime):
    @classmethod
    def now(cls, tz=None):
        return stories.CLOCK


class Kill(Fault):
    """Strikes at a story's write. Writes count only while the journal is in the story's phase."""

    def __init__(self, link, story):
        super().__init__()
        self._link, self._phase, (self._place, self._left) = link, story.phase, story.killed_at

    def _is_due(self):
        if self._place in self.steps[-1][0]:
            stored = snapshots.rows(self._link, "SELECT state FROM ingest_state")
            self._left -= bool(stored) and json.loads(stored[0][0])["phase"] == self._phase
        return not self._left


def save_only_while_running(folder, record):
    if record.status == "running":
        save_run(folder, record)


def write_lines(name, lines):
    (FOLDER / name).write_text("".join(f"{line}\n" for line in lines))


def with_whole_seconds(source):
    for file in source.rglob("*.gz"):
        os.utime(file, (1_700_000_000, 1_700_000_000))  # the archive keeps no fractions


def write_source(source, story):
    write_log(source, *story.bundles)
    if stories.run_flawed in story.before:
        flawed = write_log(source, folder="flawed") / "bundled"
        rows = row_text(0, stories.FIRST[0]) + b"https://ct.example.org/,1,0,junk,,,0,0\n"
        (flawed / "0-1.gz").write_bytes(gzip.compress(rows))
        (flawed / "2-3.gz").write_bytes(gzip.compress(rows)[:100])
    with_whole_seconds(source)


@pytest.fixture(autouse=True)
def _no_word_of_this_machine(monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "example")
    monkeypatch.setattr("getpass.getuser", lambda: "operator")


def test_interface():
    write_lines("interface.txt", dict.fromkeys(interface.facts()))


@pytest.fixture(scope="module")
def folder_of_maps(tmp_path_factory):
    """It begins as the archive, so that a single story can be recorded again."""
    folder = tmp_path_factory.mktemp("maps")
    if (FOLDER / "maps.tar.xz").exists():
        shutil.unpack_archive(FOLDER / "maps.tar.xz", folder, filter="data")
    return folder


@pytest.mark.parametrize(("name", "story"), stories.OF_RELEASE[LAST_RELEASE].items())
def test_map(maps, folder_of_maps, unit, monkeypatch, name, story):
    monkeypatch.setattr("runtime.plan.datetime", Clock)
    shutil.rmtree(folder_of_maps / name, ignore_errors=True)
    map_ = maps.lend(None, folder_of_maps / name)
    write_source(map_.folder / "source", story)
    ingest(map_, "db", "init", "--engine", story.engine)
    unit.set("active")
    for command in story.before:
        command(map_)
    if story.killed_at:
        # kill -9 leaves the map and the run's record as they were.
        monkeypatch.setattr("runtime.run.Run._wind_up_after_error", lambda _: None)
        monkeypatch.setattr("runtime.recorder.save_run", save_only_while_running)
        if story.has_pieces:
            monkeypatch.setattr("stages.pieces.WORTH_KEEPING", 0)
        with snapshots.connect(map_) as link:
            link.select_db(map_.target.database)
            killed(Kill(link, story), lambda: story.command(map_))
    if name == stories.BACKED_UP:
        ingest(map_, "db", "backup", map_.folder / "backup")
    assert bool(map_.count("ingest_pieces")) == story.has_pieces
    snapshots.save(map_)
    state = json.loads((map_.folder / "state.json").read_text())
    assert state["phase"] == story.phase
    assert all(state[key] for key in story.left.split()), state


def test_archive_of_maps(folder_of_maps):
    snapshots.pack(folder_of_maps, FOLDER / "maps.tar.xz")


def test_files(mysql, tmp_path, monkeypatch):
    """A log that was fetched, the same bundle as another program's with its audit, and alerts."""
    from runtime.alerts import tell

    map_ = Map(mysql.format("unused"), tmp_path / "files")
    (map_.folder / "data").mkdir(parents=True)
    fetched, audited = map_.folder / "fetched", map_.folder / "audited"
    with RecordedLog("sunlight") as log, receiving(monkeypatch) as receiver:
        log.show(100)
        listed = "--log-list", write_log_list(tmp_path / "list.json", log)
        ingest(map_, "fetch", log.url, "--last", 9, "--source", fetched, *listed)
        shutil.copytree(fetched, audited, ignore=shutil.ignore_patterns("proofs"))
        with_whole_seconds(audited)
        ingest(map_, "audit", audited / log.folder, *listed)
        problems = {"stale": "The map is stale."}
        tell(map_.settings(notify=receiver.url), problems, stories.CLOCK.timestamp())
    snapshots.replace_in_json(map_.folder, str(map_.folder), snapshots.FOLDER)
    snapshots.pack(map_.folder, FOLDER / "files.tar.xz")


def test_outputs(released_map):
    write_lines("outputs.txt", outputs.facts(released_map(f"{LAST_RELEASE}/finished")))
