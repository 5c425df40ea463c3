import pytest

from cli import bench_storage
from common.errors import Refused
from tests.cli.isolated import runner_for
from tests.storage.prepare.examples import make_images


@pytest.fixture
def preview(tmp_path, monkeypatch):
    run = runner_for(bench_storage.storage, tmp_path, monkeypatch)
    images = make_images(tmp_path, 4, size=16 * 2**20)
    return lambda *flags: run(*images, "--filesystem", "ext4", "--files", 10, "--dry-run", *flags)


def test_a_sweep_can_be_previewed(preview):
    assert "remove 4 layouts" in preview("--size", "1MiB").output


def test_a_bad_size_is_refused(preview):
    with pytest.raises(Refused, match="is not a size"):
        preview("--size", "big")
