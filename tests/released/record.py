"""Writes down what the code around it offers and stores. `record.sh` runs it inside a release."""

import gzip
import json
import os
from datetime import datetime
from pathlib import Path

import pytest

from report.store import save_run
from storage.prepare.tokens import make_token
from tests.released import RECORDED, interface, names, outputs, snapshots, stories, tokens
from tests.storage.prepare import examples
from tests.support.faults import FaultIn, killed
from tests.support.logs import row_text, write_log


class Clock(datetime):
    @classmethod
    def now(cls, tz=None):
        return stories.CLOCK


def save_only_while_running(folder, record):
    if record.status == "running":
        save_run(folder, record)


def write_lines(name, lines):
    (RECORDED / name).write_text("".join(f"{line}\n" for line in lines))


def write_source(source, with_flawed):
    write_log(source, stories.FIRST, stories.SECOND, stories.THIRD)
    if with_flawed:
        flawed = write_log(source, folder="flawed") / "bundled"
        rows = row_text(0, stories.FIRST[0]) + b"https://ct.example.org/,1,0,junk,,,0,0\n"
        (flawed / "0-1.gz").write_bytes(gzip.compress(rows))
        (flawed / "2-3.gz").write_bytes(gzip.compress(rows)[:100])
    for file in source.rglob("*.gz"):
        os.utime(file, (1_700_000_000, 1_700_000_000))  # the archive keeps whole seconds


def test_names():
    """Each line of the list starts with a module and a name."""
    lines = Path(os.environ["NAMES"]).read_text().splitlines()
    listed = [line.split()[:2] for line in lines]
    # Its other members are the insides of a run.
    session = [line for line in names.lines_of("flows.session", "Session") if ":Session(" in line]
    write_lines(
        "names.txt", [*(line for each in listed for line in names.lines_of(*each)), *session]
    )


def test_interface():
    write_lines("interface.txt", dict.fromkeys(interface.facts()))


def test_storage():
    marks = examples.MARKS
    found = {
        "tokens": {name: make_token(*each) for name, each in tokens.plans().items()},
        "stack": marks.stack_id,
        "uuids": [marks.array, marks.luks, marks.filesystem, marks.physical_volume(1)],
        "boot_files": {str(file): text for file, text in examples.recorded().files.items()},
    }
    write_lines("storage.json", [json.dumps(found, indent=2)])


def test_maps(maps, tmp_path, unit, monkeypatch):
    monkeypatch.setattr("flows.planning.datetime", Clock)
    monkeypatch.setattr("socket.gethostname", lambda: "example")
    for name, story in stories.STORIES.items():
        map_ = maps.lend(story.engine, tmp_path / "maps" / name)
        write_source(map_.folder / "source", stories.run_flawed in story.before)
        unit.set("active")
        for command in story.before:
            command(map_)
        if story.killed_at:
            with monkeypatch.context() as patch:
                patch.setattr("flows.session.Session._wind_up_after_error", lambda _: None)
                if name == "killed-between-waves":  # kill -9 leaves the record as it was
                    patch.setattr("flows.session.save_run", save_only_while_running)
                killed(FaultIn(*story.killed_at), lambda: story.command(map_))  # noqa: B023
        snapshots.save(map_, story.engine)
        state = json.loads((map_.folder / "state.json").read_text())
        assert all(state[key] for key in story.left.split()), (name, state)
        maps.take_back()
    snapshots.pack(tmp_path / "maps")


@pytest.mark.slow
def test_outputs(released_map):
    write_lines("outputs.txt", outputs.facts(released_map("finished")))
