"""From what the operator typed to a log that can be read."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from threading import Semaphore

from common.errors import IngestError, Refused, suggestion
from common.text import printable
from ctlog.archive import Archive, is_archive
from ctlog.errors import BadReply, Throttled
from ctlog.heads import origin_in
from ctlog.keys import read_key
from ctlog.loglist import ALL_LOGS, CHROME, LogInfo, is_url, plain_url, read_log_list
from ctlog.reader import SMALL_REPLY, LogReader
from ctlog.rfc6962 import Rfc6962Reader
from ctlog.static import StaticReader
from ctlog.web import Web
from ctmap.logs import last_part, log_key


class Finder:
    """With a `key`, URLs and archives need no list, and none is asked for."""

    def __init__(
        self,
        web: Web,
        log_list: str | None = None,
        key: Path | None = None,
        warn: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._web, self._place, self._warn = web, log_list or CHROME, warn
        self._key = read_key(key) if key else None
        self._logs: list[LogInfo] | None = None
        self._found: dict[str, LogInfo | IngestError] = {}
        self._warnings: list[str] = []  # about the list's logs that are left out
        self._is_renewed = not is_url(self._place)

    def listed(self) -> list[LogInfo]:
        if self._logs is None:
            self._logs = read_log_list(self._place, self._web, self._warnings.append)
            for text in self._warnings:
                self._warn(text)
        return self._logs

    def named(self, name: str) -> LogInfo:
        """By its short name, description, URL or folder name, or by the path of its archive."""
        if name not in self._found:
            try:
                self._found[name] = self._find(name)
            except IngestError as error:
                self._found[name] = error
        if isinstance(found := self._found[name], IngestError):
            raise found
        return found

    def matching(self, pattern: str) -> list[LogInfo]:
        """The listed logs whose short names fit. A * stands for any text."""
        fitting = [log for log in self.listed() if fnmatch(log.name.lower(), pattern.lower())]
        if not fitting and pattern != "*":
            raise Refused(f"The log list has no log whose name fits {printable(pattern)}.")
        return fitting

    def refuse_unless_any(self, names: Sequence[str]) -> None:
        """A name that is refused stops the command only if all are."""
        refusals = []
        for name in names:
            try:
                self.named(name)
            except Refused as refusal:
                refusals.append(str(refusal))
            except IngestError:
                return
        if names and len(refusals) == len(names):
            raise Refused("\n".join(dict.fromkeys(refusals)))

    def _find(self, name: str) -> LogInfo:
        if not is_url(name) and is_archive(path := Path(name.removeprefix("file://"))):
            return self._archived(path.expanduser().absolute())
        if name.startswith(("/", ".", "~", "file://")) or name.lower().endswith(".zip"):
            raise Refused(f"{printable(name)} is no archive: {_why_no_archive(name)}.")
        if self._key and is_url(name):
            return self._at(_checked(name), self._key)
        if self._key:
            raise Refused(f"--key goes with a log's URL or archive, and {name} is neither.")
        if found := self._look_up(name):
            return found
        if left_out := [text for text in self._warnings if name.casefold() in text.casefold()]:
            raise Refused(f"{left_out[0]} Correct the list, or give the log's URL and --key FILE.")
        hint = suggestion(name, (log.name for log in self.listed()))
        raise Refused(
            f"The log list has no log named {printable(name)}.{hint}{self._wider_list} "
            "For a log in no list, give its URL and --key FILE."
        )

    @property
    def _wider_list(self) -> str:
        return f" More logs are in --log-list {ALL_LOGS}." if self._place == CHROME else ""

    def _look_up(self, name: str) -> LogInfo | None:
        if not _fitting(self.listed(), name) and not self._is_renewed:
            self._logs = read_log_list(self._place, self._web, lambda text: None, anew=True)
            self._is_renewed = True
        fitting = _fitting(self.listed(), name)
        if len(fitting) > 1:
            urls = ", ".join(log.url for log in fitting[:10])
            raise Refused(f"{name} fits {len(fitting)} logs: {urls}. Give the URL.")
        return fitting[0] if fitting else None

    def _at(self, url: str, key: bytes) -> LogInfo:
        """Only a static log has a checkpoint, and that says what the log is called."""

        def attempt() -> bytes | None:
            try:
                checkpoint = self._web.get(f"{url}/checkpoint", SMALL_REPLY)
                if "\n\n— ".encode() in checkpoint:
                    return checkpoint
            except Throttled:
                raise
            except BadReply:
                pass
            self._web.get(f"{url}/ct/v1/get-sth", SMALL_REPLY)
            return None

        checkpoint = self._web.patiently(f"{url} has no checkpoint, and no get-sth", attempt)
        if not checkpoint:
            return LogInfo(url, key)
        log = LogInfo(url, key, monitoring_url=url)
        if (origin := origin_in(checkpoint)) == log.origin:
            return log
        return replace(log, url=_checked(f"https://{origin}"), names_itself=True)

    def _archived(self, path: Path) -> LogInfo:
        archive = Archive(path)
        try:
            origin = origin_in(archive.get("checkpoint", SMALL_REPLY))
        except BadReply as error:
            raise Refused(f"Cannot read the checkpoint of the archive {path}: {error}.") from None
        if self._key:
            url = _checked(f"https://{origin}")
            with suppress(
                BadReply, ValueError, TypeError, KeyError, AttributeError, RecursionError
            ):
                about = json.loads(archive.get("log.v3.json", SMALL_REPLY))
                if (about.get("submission_url") or about["url"]).rstrip("/") == f"http://{origin}":
                    url = f"http://{origin}"
            return LogInfo(url, self._key, archive=path)
        if found := self._look_up(origin):
            return replace(found, archive=path)
        raise Refused(
            f"{path} is an archive of {origin}, which the log list does not have. An archive's own "
            f"word for its key proves nothing: give --key FILE.{self._wider_list}"
        )


def open_log(log: LogInfo, web: Web, cores: Semaphore | None = None) -> LogReader:
    return (StaticReader if log.is_static else Rfc6962Reader)(log, web, cores)


def _why_no_archive(name: str) -> str:
    try:
        os.listdir(os.path.expanduser(name.removeprefix("file://")))  # noqa: PTH111, PTH208
    except OSError as error:
        return str(error.strerror)
    return "it holds neither a checkpoint nor 000.zip"


def _checked(url: str) -> str:
    try:
        return plain_url(url.removesuffix("/").removesuffix("/ct/v1"))
    except ValueError as error:
        raise Refused(f"{error}, so it cannot name a log.") from None


def _fitting(logs: list[LogInfo], name: str) -> list[LogInfo]:
    def addresses(log: LogInfo) -> tuple[str | None, ...]:
        return log.url, log.monitoring_url, log.origin, log.folder

    def with_name(names: Callable[[LogInfo], tuple[str, ...]]) -> list[LogInfo]:
        return [log for log in logs if word in map(str.casefold, filter(None, names(log)))]

    address, word = log_key(name).rstrip("/_"), name.strip().casefold()
    return (
        [log for log in logs if address in addresses(log)]
        or with_name(lambda log: (last_part(log.folder), log.description))
        or with_name(lambda log: (log.name, log.listed_name))
    )
