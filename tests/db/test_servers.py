"""Servers that are not as they seem: behind a tunnel, without MyISAM, or with a full disk."""

import asyncio
import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest
from pymysql import OperationalError

from common.errors import Refused
from db.connection import Database
from db.errors import explain
from db.preflight import check_server
from db.schema import map_tables
from db.server.private import Tuning
from db.server.process import data_folder, is_local, server_process
from db.setup import _definition, create_missing, database_exists
from tests.support.mysql import private_mysql


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    options = Tuning.options
    with pytest.MonkeyPatch.context() as patch:
        without_myisam = {"disabled-storage-engines": "MyISAM"}
        patch.setattr(Tuning, "options", lambda *given: options(*given) | without_myisam)
        with private_mysql(tmp_path_factory.mktemp("mysql")) as started:
            patch.undo()
            yield started


@contextmanager
def forwarded(target):
    """The same server through another socket, as `ssh -L` gives it."""

    async def copy(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
        writer.close()

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_unix_connection(target.address)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        loop.stop()

    loop = asyncio.new_event_loop()
    listener = loop.run_until_complete(asyncio.start_unix_server(serve, "tunnel"))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    arguments = target.arguments | {"unix_socket": "tunnel"}
    with Database(replace(target, arguments=arguments), select=False) as db:
        yield db
    thread.join()
    listener.close()
    loop.close()


def test_server_is_local_only_if_its_folder_is_here(server):
    data, away = server.folder / "data", server.folder / "away"
    with forwarded(server.target) as db:
        assert (data_folder(db), server_process(db).pid) == (data, server.process.pid)
        data.rename(away)
        try:
            assert (is_local(db), data_folder(db), server_process(db)) == (False, None, None)
            data.mkdir()
            (data / "auto.cnf").write_text("[auto]\nserver-uuid=another\n")
            assert not is_local(db)
            (data / "auto.cnf").unlink()
        finally:
            away.replace(data)


def test_disabled_myisam_is_refused_and_never_replaced(server):
    with Database(server.target, select=False) as db:
        with pytest.raises(Refused, match="disabled_storage_engines"):
            create_missing(db, "myisam")
        assert not database_exists(db)
        db.write("CREATE DATABASE fpki")
        db.write("USE fpki")
        certs = _definition(map_tables("myisam")[0])
        with pytest.raises(OperationalError) as failure:
            db.write(certs)
        assert "lacks that engine" in explain(failure.value)
        assert not any("no partitions" in advice for advice in check_server(db, 1))
        db.write(certs.replace("myisam", "innodb"))
        assert any("no partitions" in advice for advice in check_server(db, 1))


@pytest.mark.parametrize(
    ("code", "text", "is_full"),
    [
        (1114, "The table 'certs' is full", True),
        (1030, "Got error 28 from storage engine", True),
        (1005, "Can't create table 'fpki.tree' (errno: 28)", True),
        (3, "Error writing file 'x' (OS errno 122 - Disk quota exceeded)", True),
        (3, "Error writing file 'x' (OS errno 5 - Input/output error)", False),
        (1030, "Got error 280 from storage engine", False),
    ],
)
def test_full_disk_is_named(code, text, is_full):
    assert ("disk is full" in explain(OperationalError(code, text))) == is_full
