"""On a cluster, a job can run twice: at once, or long after its stage has ended."""

from concurrent.futures import wait

import pytest

from ctmap.sorted_runs import ScratchLost
from stages.job import run_job
from tests.support.logs import SOON, Model, tangled_bundles, write_log
from tests.support.maps import Threads

pytestmark = pytest.mark.slow

BUNDLES = tangled_bundles(81, 3)


@pytest.mark.parametrize("mode", ["keep", "overwrite"])
def test_twin_jobs_give_the_same_map(map_, tmp_path, monkeypatch, mode):
    log, twins = write_log(tmp_path / "source", *BUNDLES), []
    map_.run(log, limit_bundles=1)

    class Doubling(Threads):
        def submit(self, *call):
            twins.append((super().submit(*call), call))
            return super().submit(*call)

    monkeypatch.setattr("tests.support.maps.Threads", Doubling)
    map_.run(log, on_duplicate=mode, workers=4, db_workers=2)
    model = Model().run(BUNDLES[0]).run(*BUNDLES[1:], overwrite=mode == "overwrite")
    assert not wait([twin for twin, _ in twins], 60).not_done
    assert map_.fingerprint() == model.fingerprint()
    assert map_.problems() == {}
    map_.prune(as_of=SOON + 1, workers=4, db_workers=2)
    assert map_.fingerprint() == model.prune(SOON + 1).fingerprint()


def test_job_cannot_commit_after_its_stage(map_, tmp_path):
    def work(db):
        db.write("INSERT INTO dirty (domain_id) VALUES ('late')")

    with pytest.raises(ScratchLost):
        run_job(work, (), map_.target, tmp_path / "progress")
    assert map_.count("dirty") == 0
