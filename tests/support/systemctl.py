"""A stand-in for systemctl, with one unit."""

import os

_SCRIPT = """#!/bin/sh
here=$(dirname "$0")
case $1 in
  is-active) cat "$here/state"; grep -qx active "$here/state" || exit 3 ;;
  stop) echo inactive > "$here/state"; echo stop >> "$here/calls" ;;
  start) [ -e "$here/denied" ] && { echo "Access denied" >&2; exit 4; }
    grep -qx active "$here/state" && exit
    echo active > "$here/state"; echo start >> "$here/calls" ;;
esac
"""


class Unit:
    name = "mapserver.service"

    def __init__(self, folder, monkeypatch):
        self._folder = folder
        folder.mkdir()
        (folder / "systemctl").write_text(_SCRIPT)
        (folder / "systemctl").chmod(0o755)
        (folder / "calls").touch()
        self.set("active")
        monkeypatch.setattr("stages.map_server.SECONDS_TO_CONNECT", 0)  # nothing starts
        monkeypatch.setattr("stages.map_server.GRACE_SECONDS", 0)
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def deny(self):
        (self._folder / "denied").touch()

    def set(self, state):
        (self._folder / "state").write_text(f"{state}\n")

    @property
    def is_active(self):
        return (self._folder / "state").read_text() == "active\n"

    @property
    def calls(self):
        return (self._folder / "calls").read_text().split()
