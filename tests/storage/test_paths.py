import os
from pathlib import Path

from storage.paths import nearest_existing


def test_what_is_missing_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("link").symlink_to("nowhere")
    for path in (tmp_path, tmp_path / "a/b", Path("a/b"), Path("link/a")):
        assert nearest_existing(path) == tmp_path


def test_what_lies_in_a_closed_folder_is_passed_over(tmp_path, monkeypatch):
    closed, stat = tmp_path / "closed", os.stat
    (closed / "inner").mkdir(parents=True)

    def guarded_stat(path, **options):  # a mode would not keep root out
        if closed in Path(path).parents:
            raise PermissionError
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", guarded_stat)
    assert nearest_existing(closed / "inner/new") == closed
