"""A real Dask scheduler with two worker processes."""

import os
import signal
import time
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version

import pytest

from common.errors import Refused
from flows.session import Session
from runtime.cluster import Cluster, ClusterAway, what_is_missing
from tests.support.logs import Model, tangled_bundles, write_log
from tests.support.programs import blocked

pytestmark = pytest.mark.slow
BUNDLES = tangled_bundles(81)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    folder = tmp_path_factory.mktemp("dask")
    with (
        LocalCluster(n_workers=2, local_directory=folder, **options) as local,
        Client(local) as client,
    ):
        yield client


def test_same_map_also_when_a_worker_is_killed(map_, tmp_path, cluster):
    log, address = write_log(tmp_path / "source", *BUNDLES), cluster.scheduler.address
    map_.run(log, dask=address, limit_bundles=2)
    assert map_.fingerprint() == Model().run(*BUNDLES[:2]).fingerprint()
    with ThreadPoolExecutor(1) as thread:
        with blocked(map_, "domain_certs") as writer_waits:
            run = thread.submit(map_.run, log, dask=address)
            writer_waits()
            busy = next(worker for worker, jobs in cluster.processing().items() if jobs)
            os.kill(cluster.run(os.getpid)[busy], signal.SIGKILL)
        assert run.result(120).rows == 50
    assert map_.fingerprint() == Model().run(*BUNDLES).fingerprint()


def test_job_that_keeps_killing_workers_counts_as_a_broken_pool(cluster):
    with Cluster(cluster.scheduler.address) as executor, pytest.raises(BrokenExecutor):
        executor.submit(os._exit, 1).result(120)


def test_cluster_that_cannot_see_a_folder_is_refused_before_any_work(map_, tmp_path, cluster):

    settings = map_.settings(dask=cluster.scheduler.address)
    only_here = f"/proc/self/task/{os.getpid()}"
    with (
        pytest.raises(Refused, match=f"cannot use {only_here}"),
        Session("run", settings, folders=[only_here]) as session,
    ):
        session.open()
    assert map_.count("ingest_state") == 0


def test_worker_that_cannot_reach_the_database_says_so(map_, tmp_path, cluster):

    away = replace(map_.target, arguments={"unix_socket": str(tmp_path / "none")})
    for target in (away, replace(map_.target, lock="held on another server")):
        answers = cluster.run(what_is_missing, version("ct-ingest"), target, tmp_path, [])
        assert all("cannot reach" in answer for answer in answers.values())


def test_jobs_do_not_wait_for_ever_when_all_workers_have_left(cluster, monkeypatch):
    monkeypatch.setattr("runtime.cluster.SECONDS_WITHOUT_WORKERS", 2)
    with Cluster(cluster.scheduler.address) as executor:
        assert executor.submit(time.sleep, 4).result(120) is None
        cluster.cluster.scale(0)
        while executor.threads:
            time.sleep(0.1)
        try:
            with pytest.raises(ClusterAway, match="no worker left"):
                executor.submit(os.getpid).result(120)
        finally:
            cluster.cluster.scale(2)
