import os

import pytest


@pytest.fixture(params=["builtin", pytest.param("fio", marks=pytest.mark.needs("fio"))])
def method(request):
    return request.param


@pytest.fixture
def stand_in(tmp_path_factory, monkeypatch):
    """Puts a script of this name in front of the real program."""
    folder = tmp_path_factory.mktemp("bin")
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def install(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return install
