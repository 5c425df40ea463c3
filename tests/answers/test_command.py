"""`ingest respond` as a program: its key, its settings, and the private MySQL."""

import socket
import subprocess
import sys
from contextlib import closing

import psutil
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from answers.responder import keys
from answers.responder.announcing import announced
from answers.responder.supervisor import Responder
from common.errors import Refused
from db.server.private import PrivateServer, Tuning
from tests.support.logs import cert, write_log
from tests.support.map_client import MapClient
from tests.support.maps import CHECKOUT, Map
from tests.support.prefect import eventually
from tests.support.programs import all_end, started


def test_key_is_made_once_for_its_owner_alone(tmp_path):
    first, second = (keys.pinned_form(keys.own_key(tmp_path / "data")) for _ in range(2))
    (file,) = (tmp_path / "data").iterdir()
    assert first == second and file.stat().st_mode & 0o077 == 0


def test_key_file_from_windows_is_the_same_key(tmp_path):
    key, file = keys.new_key(), tmp_path / "key.pem"
    file.write_bytes(b"\xef\xbb\xbf" + keys.private_pem(key).replace(b"\n", b"\r\n"))
    assert keys.pinned_form(keys.read_key(file)) == keys.pinned_form(key)


def pem_of_curve_key(password=None):
    locked = password and serialization.BestAvailableEncryption(password)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(*form, locked or serialization.NoEncryption())


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("listen", "http://localhost:80/", "is not an address"),
        ("listen", "127.0.0.1:99999", "is not an address"),
        ("signing_key", "missing.pem", "cannot be read"),
        ("signing_key", b"text", "no private key in PEM"),
        ("signing_key", pem_of_curve_key(), "not an RSA key"),
        ("signing_key", pem_of_curve_key(b"secret"), "has a password"),
        ("tls_certificate", b"text", "must be a certificate chain"),
        ("tls_key", b"text", "needs tls_certificate"),
        ("responder_memory", "1MB", "must be at least"),
    ],
    ids=lambda each: each if isinstance(each, str) else "file",
)
def test_bad_settings_are_refused(tmp_path, setting, value, message):
    if isinstance(value, bytes):
        (tmp_path / "file").write_bytes(value)
        value = tmp_path / "file"
    with pytest.raises(Refused, match=message):
        Responder(Map("mysql:///map", tmp_path).settings(**{"listen": 0, setting: value}), print)


def test_port_of_another_responder_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        settings = Map("mysql:///map", tmp_path).settings(listen=taken.getsockname()[1])
        with pytest.raises(Refused, match="already in use"):
            Responder(settings, print)


def test_it_imports_no_prefect():
    modules = "cli.main, runtime.database, answers.responder.supervisor, answers.responder.worker"
    code = f"import sys, {modules}; sys.exit('prefect' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, check=True)


@pytest.mark.slow
def test_private_mysql_stays_up_for_it_and_comes_back(tmp_path):
    map_, leaf = Map("mysql:///unused", tmp_path), cert("a.com")
    map_.defaults |= {"db": "", "buffer_pool": "128M"}
    other_command = PrivateServer(tmp_path / "data" / "mysql", Tuning(128 << 20), print)
    other_command.start()
    mysqld = psutil.Process(other_command.process.pid)
    with started(map_, "respond", "--listen", "127.0.0.1:0") as program:
        url, key = (program.stdout.readline().split()[-1] for _ in range(2))
        other_command.stop()
        with closing(MapClient(url, key)) as client:
            assert b"there is no map yet" in client.get("/health").body
            map_.cli("run", write_log(tmp_path / "source", [(leaf,)]))
            assert client.look_up("a.com") == {leaf.id}
            assert other_command.process.poll() is None
            mysqld.kill()
            eventually(lambda: client.get("/health").status == 503)
            eventually(lambda: client.get("/health").status == 200)
            assert client.look_up("a.com") == {leaf.id}
        children = psutil.Process(program.pid).children(recursive=True)
        program.terminate()
        assert program.wait(120) == 130 and "Traceback" not in program.stderr.read()
        all_end(children)
    assert announced(tmp_path / "data") == []
