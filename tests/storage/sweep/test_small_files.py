import pytest

from common.errors import IngestError
from storage.sweep import small_files
from storage.sweep.small_files import measure_small_files


@pytest.fixture(autouse=True)
def no_sync(monkeypatch):
    # It would wait for all that other tests have written to this filesystem.
    monkeypatch.setattr(small_files, "run", lambda arguments: None)


def test_every_phase_starts_cold_and_nothing_is_left(tmp_path):
    seen = []
    result = measure_small_files(tmp_path, 150, lambda: seen.append(len([*tmp_path.glob("*/*/*")])))
    assert list(result.files_per_second) == ["create", "find", "read", "rewrite", "delete"]
    assert seen == [0, 150, 150, 150, 150]
    assert list(tmp_path.iterdir()) == []


def test_files_that_read_back_wrong_are_an_error(tmp_path):
    def damage():
        for file in tmp_path.glob("*/*/*"):
            file.write_bytes(bytes(4096))

    with pytest.raises(IngestError, match="did not read back"):
        measure_small_files(tmp_path, 3, damage)
