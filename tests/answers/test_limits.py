"""Each client has a bounded cost, and the others go on being answered."""

import asyncio
import random
import resource
import socket
import ssl
import subprocess
from contextlib import ExitStack, suppress
from unittest import mock
from urllib.parse import urlsplit

import psutil
import pytest

from answers.responder import connections
from tests.answers.responding import await_root, client_of, lasting_map, metric, responder_of
from tests.support.logs import cert, sha
from tests.support.naive_tree import naive_tree
from tests.support.prefect import eventually

LEAF = cert("small.com")
MILLION = b"".join(number.to_bytes(32) for number in range(1_000_000))
PAYLOADS = {b"small.com": LEAF.id, b"huge.com": MILLION, b"large.huge.com": MILLION[:32_000]}
PROOF = b"GET /getproof?domain=%b HTTP/1.1\r\nHost: map\r\n\r\n"


@pytest.fixture(scope="module")
def map_(mysql, tmp_path_factory):
    with lasting_map(mysql, tmp_path_factory.mktemp("limits")) as map_:
        root, rows = naive_tree({sha(name): sha(ids) for name, ids in PAYLOADS.items()})
        for name, ids in PAYLOADS.items():
            row = f"(X'{sha(name).hex()}', X'{ids.hex()}')"
            map_.sql(f"INSERT INTO domain_payloads (domain_id, cert_ids) VALUES {row}")
        for row in rows.items():
            map_.sql("INSERT INTO tree (key32, value) VALUES %s", row)
        map_.sql("INSERT INTO root (key32) VALUES (%s)", root)
        new = "INSERT INTO certs (cert_id, expiration, payload) VALUES (%s, NOW(), %s)"
        map_.sql(new, LEAF.id, LEAF.der)
        yield map_


@pytest.fixture
def client(map_, responder):
    with client_of(responder) as client:
        await_root(client, map_)
        yield client


@pytest.fixture
def connect(responder):
    with ExitStack() as stack:

        def connect(sent=b"", to=responder):
            link = socket.create_connection(("127.0.0.1", urlsplit(to.url).port), timeout=60)
            with suppress(ConnectionError):
                stack.enter_context(link).sendall(sent)
            return link

        yield connect


def is_ended(link):
    with suppress(ConnectionError):
        while link.recv(1 << 20):
            pass
    return True


def memory_of(responder):
    (worker,) = responder._workers.values()
    return psutil.Process(worker.pid).memory_info().rss


def drops(responder, reason):
    with client_of(responder) as client:
        return metric(client, "dropped_connections_total", reason=reason)


def test_as_many_ids_as_fpkis_server_takes(client):
    client.fetch([LEAF.id] * 16_384)
    assert client.get(f"/getpayloads?ids={LEAF.id.hex() * 16_384}", "HEAD").body == b""
    assert client.get(f"/getpayloads?ids={LEAF.id.hex() * 16_500}").status == 431


def test_name_with_a_million_certificates_is_shared_by_slow_readers(responder, client, connect):
    found = client.prove("large.huge.com")
    assert [len(ids) for ids in found.values()] == [1_000_000, 1000]
    before = memory_of(responder)
    for slow in [connect(PROOF % b"huge.com") for _ in range(30)]:
        assert slow.recv(12) == b"HTTP/1.1 200"
    client.look_up("small.com")
    assert memory_of(responder) - before < len(MILLION)


def test_long_requests_that_never_end_are_dropped(responder, client, connect):
    links = [connect(b"GET /getpayloads?ids=" + b"0" * 1_000_000) for _ in range(20)]
    eventually(lambda: drops(responder, "memory") >= 15)
    assert is_ended(links[0]) or is_ended(links[1])
    client.fetch([LEAF.id] * 5000)


def test_five_thousand_idle_connections(responder, connect):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    links = [connect() for _ in range(min(5000, most - 500))]
    with client_of(responder) as client:
        client.look_up("small.com")
    assert is_ended(links[0]) and drops(responder, "connections") >= len(links) - 2048


@pytest.mark.parametrize(
    ("sent", "start"),
    [
        (random.Random(1).randbytes(5000), b"HTTP/1.1 400"),
        (b"GET /\xff\xfe HTTP/1.1\r\n\r\n", b"HTTP/1.1 400"),
        (b"GET /" + b"a" * 70_000 + b" HTTP/1.1\r\n\r\n", b"HTTP/1.1 400"),
        (b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 200 + b"\r\n", b"HTTP/1.1 431"),
        (b"GET / HTTP/1.1\r\na: " + b"b" * 2_000_000, b"HTTP/1.1 431"),
        (PROOF % b"'%22%5C%00;--", b"HTTP/1.1 400"),
        (PROOF % (b"a." * 400_000), b"HTTP/1.1 400"),
    ],
    ids=lambda each: repr(each[:20]),
)
def test_malformed_requests_are_refused(client, connect, sent, start):
    assert connect(sent).recv(12) == start
    client.look_up("small.com")


def test_a_few_pipelined_requests_are_answered_and_a_flood_is_dropped(responder, connect):
    with connect(PROOF % b"small.com" * 5).makefile("rb") as replies:
        for _ in range(5):
            assert b'"small.com"' in next(line for line in replies if line.startswith(b"[{"))
    assert is_ended(connect(PROOF % b"small.com" * 5000))
    assert drops(responder, "pipelining") == 1


def test_connection_that_makes_no_step_is_dropped():
    crowd = connections.Crowd(10, 1 << 20, mock.Mock())
    idle, busy = mock.Mock(), mock.Mock()
    with mock.patch.object(connections, "monotonic", return_value=0) as clock:
        crowd.admit(busy)
        crowd.admit(idle)
        clock.return_value = 20
        crowd.note_progress(busy)
        clock.return_value = 31
        with mock.patch("asyncio.sleep", side_effect=[None, EOFError]), suppress(EOFError):
            asyncio.run(crowd.drop_the_late())
    assert (idle.abort.called, busy.abort.called) == (True, False)


def test_tls_with_a_renewed_certificate(map_, tmp_path, connect):
    files = {"tls_certificate": tmp_path / "chain.pem", "tls_key": tmp_path / "key.pem"}

    def renew():
        make = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=map"
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        out = ["-out", files["tls_certificate"], "-keyout", files["tls_key"]]
        subprocess.run([*make.split(), *names, *out], check=True, capture_output=True)
        return ssl.create_default_context(cafile=files["tls_certificate"])

    def is_trusted(context):
        with client_of(secure, tls=context) as client, suppress(ssl.SSLCertVerificationError):
            client.fetch([LEAF.id] * 5000)
            return client.look_up("small.com")

    first = renew()
    with responder_of(map_, memory=32 << 20, **files) as secure:
        silent = [connect(to=secure) for _ in range(300)]
        assert is_ended(connect(PROOF % b"small.com", to=secure))
        assert is_trusted(first) and is_ended(silent[0])
        with client_of(secure, tls=first) as client:
            assert client.get("/getproof?domain=huge.com").status == 503  # past this memory
        second = renew()
        eventually(lambda: is_trusted(second))
