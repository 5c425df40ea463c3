"""MySQL outlasts dumps that run all through an import."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from db.server.install import find_client
from tests.flows.importing.small import tangled
from tests.support.logs import Model, write_log
from tests.support.maps import Maps
from tests.support.mysql import private_mysql, url_of

pytestmark = pytest.mark.slow

BUNDLES = tangled(4, bundles=2)


def test_dumps_in_a_loop_harm_neither_mysql_nor_the_import(tmp_path_factory, tmp_path, monkeypatch):
    program, stop = find_client("mysqldump", print), threading.Event()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))  # so that the canary flies

    def dump_until_stopped(*options):
        command = [program, "--no-defaults", "-uroot", f"--socket={server.socket}", *options]
        complaints = b""
        while not stop.wait(0.2):
            done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            complaints += done.stderr
        return complaints

    with private_mysql(tmp_path_factory.mktemp("mysql")) as server:
        map_ = Maps(url_of(server)).lend("innodb", tmp_path)
        log = write_log(tmp_path / "source", *BUNDLES)
        map_.run(log, limit_bundles=1)
        with ThreadPoolExecutor() as threads:
            dumps = [
                threads.submit(dump_until_stopped, "--single-transaction", *options)
                for options in ([map_.target.database], ["--all-databases", "--force"])
            ]
            try:
                record = map_.run(log, load="import")
            finally:
                stop.set()
        assert (server.process.poll(), record.load) == (None, "import")
        assert b"ingest_import_" in b"".join(dump.result() for dump in dumps)
        assert map_.fingerprint() == Model().run(*BUNDLES).fingerprint()
