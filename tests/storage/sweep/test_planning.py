import pytest

from common.errors import Refused
from storage.sweep.candidates import candidates
from storage.sweep.planning import Effort, plan_sweep
from tests.storage.prepare.examples import make_images, put_filesystem

SMALL = Effort(size=2**20, seconds=1, files=10)


def test_the_token_covers_the_candidates_and_the_data(tmp_path):
    images = make_images(tmp_path, 2)
    put_filesystem(images[1])
    layouts = candidates(images, filesystems=["ext4"])
    plan = plan_sweep(layouts, [], SMALL, wipe=False)
    assert plan.needs_wipe and [device.path for device in plan.erases] == images[1:]
    assert plan.token != plan_sweep(layouts[:-1], [], SMALL, wipe=False).token


@pytest.mark.parametrize(
    ("filesystem", "effort", "message"),
    [
        ("ext4,xfs", SMALL, "xfs needs"),
        ("ext4", Effort(2**30, 1, 10), "--size"),
        ("ext4", Effort(2**20, 1, 10**6), "--files"),
    ],
)
def test_what_would_not_fit_is_refused_at_the_start(tmp_path, filesystem, effort, message):
    layouts = candidates(make_images(tmp_path, 2), filesystems=[filesystem])
    plan = plan_sweep(layouts, [], effort, wipe=True)
    assert message in plan.refusals[0] and not plan.steps


@pytest.mark.parametrize("effort", [(1, 1, 1), (2**20, float("nan"), 1), (2**20, 1, 0)])
def test_an_effort_that_measures_nothing_is_refused(effort):
    with pytest.raises(Refused, match="must be"):
        Effort(*effort)
