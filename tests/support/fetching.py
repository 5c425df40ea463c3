"""Fetching in this process, from a log list of the test's own, and with no real waiting."""

import gzip
from contextlib import ExitStack
from functools import cache, partial

import httpx
import pytest

from ctlog.gaps import Wish
from ctlog.web import Patience
from ctmap.logs import log_in
from flows.settings import load_settings
from runtime.fetching import Fetch, Order
from tests.support.live_logs import KINDS, LiveLog, RecordedLog, write_log_list
from tests.support.maps import Heard

both_kinds = pytest.mark.parametrize("kind", KINDS)
ENTRIES = {"rfc6962": "get-entries", "static": "tile/data/"}
HEAD = {"rfc6962": "get-sth$", "static": "checkpoint"}
_tls = cache(httpx.create_ssl_context)


class Lab:
    def __init__(self, folder, stack):
        self.source, self.list, self.heard = folder / "source", folder / "list.json", Heard()
        self.logs, self._stack = [], stack

    def log(self, kind, *arguments, **options):
        made = LiveLog if kind in KINDS else RecordedLog
        self.logs.append(self._stack.enter_context(made(kind, *arguments, **options)))
        write_log_list(self.list, *self.logs)
        return self.logs[-1]

    def settings(self, **more):
        places = {"source": str(self.source), "log_list": str(self.list)}
        return load_settings(places | {"keep_free": 0, "fetch_connections": 4} | more)

    def run(self, *names, first=None, last=None, gaps=False, key=None, all_logs=False, **settings):
        order = Order([*map(str, names)], all_logs, Wish(first, last, gaps), key)
        with Fetch(self.settings(**settings), order, self.heard) as fetch:
            fetch.choose_logs()
            fetch.each_log(Fetch.take)
        return fetch

    def fetch(self, log, **options):
        """It must succeed. `log` is a log, or any name for one."""
        (result,) = self.run(getattr(log, "url", log), **options).results
        assert not result.error
        return result

    def failure(self, log, **options):
        (result,) = self.run(getattr(log, "url", log), **options).results
        assert result.status == "failed"
        return result.error

    def files(self, log):
        folder = self.source / log.folder
        found = folder.is_dir() and log_in(folder, loose=False)
        return [folder / each.name for each in (found.bundles if found else ())]

    def names(self, log):
        return [file.name for file in self.files(log)]

    def rows(self, log):
        texts = (gzip.decompress(file.read_bytes()) for file in self.files(log))
        return [line.split(b",") for text in texts for line in text.splitlines()]

    def holds(self, log, indexes=None):
        """Whether the bundles have exactly these rows of the log, by default all."""
        indexes = range(log.size) if indexes is None else indexes
        return [row[:5] for row in self.rows(log)] == [log.columns(index) for index in indexes]

    def has_no_wrong_row(self, log):
        return all(row[:5] == log.columns(int(row[1])) for row in self.rows(log) if row[3])


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setattr("ctlog.finding.CHROME", str(tmp_path / "never-the-default-list"))
    monkeypatch.setattr("ctlog.web.Patience", partial(Patience, pause=0))
    monkeypatch.setattr("httpx.create_ssl_context", _tls)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))  # a fetch may ask the map
    monkeypatch.setenv("no_proxy", "*")
    with ExitStack() as stack:
        yield Lab(tmp_path, stack)
