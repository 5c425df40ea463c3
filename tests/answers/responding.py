"""A responder with real worker processes, and a map that stays for a whole file of tests."""

import secrets
from contextlib import closing, contextmanager
from unittest import mock

from prometheus_client.parser import text_string_to_metric_families

from answers.responder import supervisor
from db.connection import Database
from db.setup import create_missing
from db.target import target_from_url
from tests.support.map_client import MapClient
from tests.support.maps import Map
from tests.support.prefect import eventually

TINY_CACHE = 64 << 10  # as a worker's memory: its cache holds little more than one answer


@contextmanager
def lasting_map(url, folder, engine="innodb"):
    map_ = Map(url.format(f"served_{secrets.token_hex(4)}"), folder)
    with Database(map_.target, select=False) as db:
        create_missing(db, engine)
    yield map_


@contextmanager
def responder_of(map_, memory=256 << 20, **settings):
    settings = map_.settings(**{"listen": "127.0.0.1:0"} | settings)
    with (
        mock.patch.object(supervisor, "_workers_and_memory", return_value=(1, memory)),
        supervisor.responding(settings, lambda: target_of(settings), print) as responder,
    ):
        yield responder


def target_of(settings):
    return target_from_url(settings.db.get_secret_value())


def client_of(responder, **options):
    return closing(MapClient(responder.url, responder.public_key, **options))


def await_root(client, map_):
    """Health reads the root afresh."""
    root = b"".join(row[0] for row in map_.sql("SELECT key32 FROM root")).hex()
    eventually(lambda: (f'"{root}"' if root else "null").encode() in client.get("/health").body)


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").body.decode())
    samples = (sample for family in families for sample in family.samples)
    wanted = f"ingest_responder_{name}"
    return sum(s.value for s in samples if s.name == wanted and labels.items() <= s.labels.items())
