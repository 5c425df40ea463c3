import pytest

from common.errors import Refused
from storage.prepare.ensure import ensure_layout, mount_point
from tests.storage.prepare.examples import make_images, put_filesystem


@pytest.mark.parametrize(("token", "message"), [(None, "Nothing is mounted"), ("0a", "hold data")])
def test_a_run_erases_nothing_without_a_token_for_that(tmp_path, token, message):
    (image,) = make_images(tmp_path, 1)
    put_filesystem(image)
    table = {"devices": [image], "mount": str(tmp_path / "data"), "persist": False}
    with pytest.raises(Refused, match=message):
        ensure_layout(table, token=token, protected=[], say=print)
    assert mount_point(table) == tmp_path / "data"
