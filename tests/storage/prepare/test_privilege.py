import pytest

from common.errors import Refused
from storage import commands
from storage.prepare import privilege


@pytest.mark.parametrize(
    ("said", "error", "message"),
    [
        ("sudo: a password is required", Refused, "sudo -v"),
        ("ann is not in the sudoers file.", Refused, "sudo -v"),
        ("sudo: unable to resolve host x\ntool: busy", commands.CommandFailed, "tool: busy"),
        ("sudo: tool: command not found", commands.CommandFailed, "not found"),
    ],
)
def test_a_refusal_by_sudo_is_told_from_a_failed_command(
    tmp_path, monkeypatch, said, error, message
):
    (tmp_path / "sudo").write_text(f"#!/bin/sh\necho '{said}' >&2\nexit 1\n")
    (tmp_path / "sudo").chmod(0o755)
    monkeypatch.setattr(commands, "search_path", lambda: str(tmp_path))
    monkeypatch.setattr(privilege, "is_root", lambda: False)
    with pytest.raises(error, match=message):
        privilege.run_as_root(["tool"])
