"""Counting replies. The workers share one file in memory, so each can report for all."""

import mmap
import os
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, product

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from answers.responder.roots import SignedRoot

ENDPOINTS = ("proof", "payloads", "other")
STATUSES = (200, 307, 400, 404, 409, 413, 431, 500, 503)
_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)
_DROPS = ("timeout", "connections", "memory", "pipelining")
_PLACES = {
    name: place
    for place, name in enumerate(
        [
            *product(["status"], ENDPOINTS, STATUSES),
            *product(["bucket"], ENDPOINTS, range(len(_SECONDS) + 1)),
            *product(["seconds"], ENDPOINTS),
            *product(["dropped"], _DROPS),
        ]
    )
}


def new_counters(workers: int) -> int:
    """Gives the file's descriptor."""
    descriptor = os.memfd_create("counters")
    os.ftruncate(descriptor, workers * len(_PLACES) * 8)
    return descriptor


class Counters:
    """A worker writes only its own row, and goes on with it after a restart."""

    def __init__(self, descriptor: int, worker: int) -> None:
        self._all = memoryview(mmap.mmap(descriptor, 0)).cast("d")
        self._own = self._all[worker * len(_PLACES) : (worker + 1) * len(_PLACES)]

    def count(self, endpoint: str, status: int, seconds: float) -> None:
        own = self._own
        own[_PLACES["status", endpoint, status]] += 1
        own[_PLACES["bucket", endpoint, bisect_left(_SECONDS, seconds)]] += 1
        own[_PLACES["seconds", endpoint]] += seconds

    def count_drop(self, reason: str) -> None:
        self._own[_PLACES["dropped", reason]] += 1

    def total(self, *name: str | int) -> float:
        return sum(self._all[_PLACES[name] :: len(_PLACES)].tolist())

    def text(self, signed: SignedRoot | None) -> bytes:
        return generate_latest(_Report(self, signed))


class _Report(Collector):
    def __init__(self, counters: Counters, signed: SignedRoot | None) -> None:
        self._total, self._signed = counters.total, signed

    def collect(self) -> Iterator[Metric]:
        name, total = "ingest_responder_{}".format, self._total
        replies = CounterMetricFamily(name("replies"), "Replies.", labels=["endpoint", "status"])
        latency = HistogramMetricFamily(
            name("latency_seconds"), "From a request to its reply's start.", labels=["endpoint"]
        )
        for endpoint in ENDPOINTS:
            for status in STATUSES:
                replies.add_metric([endpoint, str(status)], total("status", endpoint, status))
            counts = accumulate(total("bucket", endpoint, at) for at in range(len(_SECONDS) + 1))
            buckets = list(zip([*map(str, _SECONDS), "+Inf"], counts, strict=True))
            latency.add_metric([endpoint], buckets, total("seconds", endpoint))
        dropped = CounterMetricFamily(
            name("dropped_connections"), "Connections ended at a limit.", labels=["reason"]
        )
        for reason in _DROPS:
            dropped.add_metric([reason], total("dropped", reason))
        root = GaugeMetricFamily(name("root"), "The served root, as a label.", labels=["root"])
        if self._signed:
            root.add_metric([(self._signed.served.root or b"").hex()], 1)
        ready = GaugeMetricFamily(name("ready"), "1 while a root is served.", bool(self._signed))
        yield from (replies, latency, dropped, root, ready)
