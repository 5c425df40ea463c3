"""The storage commands on image files. What takes a block device is in tests/guest."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cli.main import main
from cli.storage_output import preview
from storage.prepare.steps import Plan
from tests.storage.prepare.examples import make_images, put_filesystem


@pytest.fixture
def ingest(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for name in [name for name in os.environ if name.startswith("INGEST_")]:
        monkeypatch.delenv(name)

    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["ingest", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        output = capsys.readouterr()
        assert (stop.value.code or 0) == status, output
        return output.err if status == 2 else output.out

    return run


@pytest.fixture
def images(tmp_path):
    return make_images(tmp_path, 4, size=16 * 2**20)


@pytest.fixture
def layout(tmp_path, images):
    return [*images, "--mount", str(tmp_path / "data"), "--no-persist"]


def test_plan_shows_commands_and_losses_and_changes_nothing(ingest, tmp_path, images, layout):
    put_filesystem(images[2], label="[red]\x1b[2J")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    shown = ingest("storage", "plan", *layout)
    assert "-E stride=16,stripe-width=64" in shown and "To go ahead" not in shown
    assert 'Erases: ext4 "[red]' in shown and "\x1b[2J" not in shown
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_flags_override_the_settings_file(ingest, tmp_path, images):
    table = f'devices = {images}\nmount = "{tmp_path}/data"\nchunk = "128KiB"\npersist = false'
    Path("ingest.toml").write_text(f"[storage]\n{table}\n")
    plan = json.loads(ingest("storage", "plan", "--array", "raid5", "--json"))
    assert (plan["layout"]["array"], plan["layout"]["chunk"]) == ("raid5", 2**17)
    assert [disk["path"] for disk in plan["disks"]] == images


def test_a_script_stops_at_a_disk_that_has_changed(ingest, images, layout):
    checks, found, _ = ingest("storage", "plan", *layout, "--script").partition("\n# Clear ")
    assert found and subprocess.run(["sh"], input=checks, text=True).returncode == 0
    put_filesystem(images[0])
    assert subprocess.run(["sh"], input=checks, text=True).returncode == 2
    assert "Add --wipe" in ingest("storage", "plan", *layout, "--script", status=2)


def test_a_script_goes_on_where_the_notes_cannot_be_written(ingest, layout):
    script = ingest("storage", "plan", *layout, "--no-persist", "--script")
    notes = [line for line in script.splitlines() if line.startswith("install -D")]
    assert notes and all(line.endswith(" || true") for line in notes)


def test_wrong_usage_exits_with_2(ingest, images, layout):
    for message, words in {
        "No layout is set": ["plan"],
        "storage.mount is not set": ["plan", *images],
        "is a system folder": ["apply", *images, "--mount", "/"],
        "is named twice": ["plan", images[0], *layout],
        "is not a disk": ["plan", "absent.img", *layout],
        "Give one of them": ["plan", *layout, "--script", "--json"],
        "losetup": ["apply", *layout, "--token", "any"],
        "SHELF.SLOT": ["export", images[0], "--interface", "none0", "--address", "1.255"],
    }.items():
        assert message in ingest("storage", *words, status=2)


def test_teardown_leaves_a_filesystem_that_it_did_not_make(ingest, images, layout):
    put_filesystem(images[0])
    assert "did not make" in ingest("storage", "teardown", *layout, "--wipe", status=2)


def test_status_fails_when_nothing_is_mounted(ingest, layout):
    status = json.loads(ingest("storage", "status", *layout, "--json", status=1))
    assert (status["mounted"], status["ok"]) == (False, False)


def test_plan_for_disks_says_how_to_go_ahead(ingest, images, layout, capsys):
    put_filesystem(images[2])
    found = json.loads(ingest("storage", "plan", *layout, "--json"))
    plan = Plan(**found | {"layout": {"devices": images, "mount": found["layout"]["mount"]}})
    plan.disks = [disk.model_copy(update={"image": False}) for disk in plan.disks]
    preview(plan, as_json=False)
    assert f"--wipe --token {plan.token}" in capsys.readouterr().out
