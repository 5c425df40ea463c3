import pytest

from common.errors import IngestError, Refused
from storage import commands, service

UNIT = "mapserver.service"


@pytest.fixture
def systemctl(tmp_path, monkeypatch):
    """Installs a stand-in with these `case` branches, as the only program on the path."""
    monkeypatch.setattr(commands, "search_path", lambda: str(tmp_path))

    def install(branches):
        script, calls = tmp_path / "systemctl", tmp_path / "calls"
        script.write_text(f'#!/bin/sh\necho "$@" >> {calls}\ncase $1 in {branches};; esac\n')
        script.chmod(0o755)
        return calls

    return install


@pytest.mark.parametrize(
    ("state", "status", "running"),
    [
        ("active", 0, True),
        ("activating", 3, True),
        ("reloading", 0, True),
        ("inactive", 3, False),
        ("failed", 3, False),
    ],
)
def test_states(systemctl, state, status, running):
    systemctl(f"is-active) echo {state}; exit {status};; show) echo LoadState=loaded")
    assert service.is_active(UNIT) is running


@pytest.mark.parametrize(("then", "running"), [("inactive", False), ("activating", True)])
def test_a_unit_on_its_way_down_is_waited_for(systemctl, tmp_path, then, running):
    asked = tmp_path / "asked"
    systemctl(f"is-active) [ -e {asked} ] && echo {then} || echo deactivating; : >{asked}; exit 3")
    assert service.is_active(UNIT) is running


def test_a_unit_that_never_stops_is_refused(systemctl, monkeypatch):
    monkeypatch.setattr(service, "_STOP_SECONDS", 0)
    systemctl("is-active) echo deactivating; exit 3")
    with pytest.raises(Refused, match="still stopping"):
        service.is_active(UNIT)


def test_stop_and_start_never_prompt(systemctl):
    calls = systemctl("*) exit 0")
    service.stop(UNIT)
    service.start(UNIT)
    assert calls.read_text() == f"stop {UNIT} --no-ask-password\nstart {UNIT} --no-ask-password\n"


@pytest.mark.parametrize(
    ("action", "branches", "message"),
    [
        (service.is_active, "is-active) exit 3;; show) echo LoadState=not-found", "has no unit"),
        (service.is_active, "is-active) echo inactive; exit 4", "has no unit"),
        (service.is_active, "*) echo Failed to connect to bus >&2; exit 1", "Cannot ask systemd"),
        (service.stop, f"*) echo Unit {UNIT} not loaded. >&2; exit 5", "has no unit"),
        (service.stop, "*) echo Interactive authentication required. >&2; exit 1", "polkit"),
        (service.start, "*) echo Access denied >&2; exit 4", "may not stop and start"),
    ],
)
def test_refusals_name_the_way_out(systemctl, action, branches, message):
    systemctl(branches)
    with pytest.raises(Refused, match=message):
        action(UNIT)


def test_a_unit_that_fails_to_start_is_a_failure(systemctl):
    systemctl("*) echo Job failed. >&2; exit 1")
    with pytest.raises(IngestError, match="journalctl") as caught:
        service.start(UNIT)
    assert caught.value.exit_status == 1


@pytest.mark.parametrize("unit", ["--all", "map*", "", "a b"])
def test_an_option_or_pattern_never_reaches_systemctl(systemctl, unit):
    calls = systemctl("*) exit 0")
    with pytest.raises(Refused, match="not a unit's name"):
        service.stop(unit)
    assert not calls.exists()


def test_a_machine_without_systemctl(systemctl):
    with pytest.raises(Refused, match="needs systemd"):
        service.is_active(UNIT)
