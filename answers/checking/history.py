"""A map's signed heads, each held against the one that was seen before it."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography.exceptions import InvalidSignature

from answers.checking.client import MapClient
from answers.checking.errors import BadAnswer, ChangedHistory, Declined, OldRoot, reading_reply
from answers.checking.proofs import Domain
from answers.checking.retries import let_responder_catch_up
from answers.responder.keys import check_signature
from common.errors import Refused
from common.files import write_whole
from common.text import printable, time_text
from ctmap.ids import digest
from ctmap.map_head import (
    LARGEST_PATH_REPLY,
    LARGEST_REPLY,
    BadHead,
    MapHead,
    SignedHead,
    ancestor,
    parse_path,
)

_CLOCKS_DIFFER = timedelta(minutes=10)
_MOST_HEADS_SEARCHED = 10  # for a proof's root, from the newest back


def signed_head(body: bytes, public_key: str) -> SignedHead:
    """Raises BadHead."""
    signed = SignedHead.parse(body)
    try:
        check_signature(public_key, signed.statement.text, signed.signature)
    except InvalidSignature:
        raise BadHead("It is not signed with the expected key.") from None
    return signed


class History:
    """`folder` keeps the latest head from one check to the next."""

    def __init__(self, client: MapClient, folder: Path) -> None:
        self._client = client
        # One key can sign several maps, each with a history of its own.
        name = digest(f"{client.url} {client.public_key}".encode()).hex()[:32]
        self._file = folder / f"{name}.json"
        self._conflict_file = folder / f"{name}.conflict.json"
        self._conflicting: SignedHead | None = None
        self.remembered = self.latest = self._read()

    def refresh(self) -> SignedHead | None:
        """The head that is served now. None if the server has never shown one."""
        try:
            served = self._get("gethead")
        except Declined as error:
            if error.status != 404:
                raise
            if self.latest:
                number = self.latest.head.number
                raise ChangedHistory(
                    f"has no heads now, and had head {number:,}. {self._way_out}"
                ) from None
            return None
        if served.statement.serving != served.head.number:
            raise OldRoot(f"gives head {served.head.number:,}, and signs that it serves another")
        if abs(datetime.now(UTC) - served.statement.time) > _CLOCKS_DIFFER:
            raise OldRoot(
                f"signed its head at {time_text(served.statement.time)}, not now. "
                "That is a replay, or a clock is wrong"
            )
        if served.head.time - served.statement.time > _CLOCKS_DIFFER:
            raise BadAnswer(f"dates its head in the future: {time_text(served.head.time)}")
        if self.latest:
            self._check_follows(self.latest.head, served)
        self.latest, self._conflicting = served, None
        return served

    def head_of(self, domain: Domain) -> SignedHead:
        """The head of a proof that has just arrived. The map may have switched since `refresh`."""
        before = self.latest
        assert before
        if domain.root == before.head.root:
            return before
        if found := self._search(domain.root, before.head.number):
            return found
        let_responder_catch_up()  # the head may have come from a process that lags
        if found := self._search(domain.root, before.head.number):
            return found
        root = domain.root.hex() if domain.root else "of an empty map"
        raise OldRoot(f"serves the root {root}, which is not that of its present head")

    def remember(self) -> None:
        if self.latest and self.latest is not self.remembered:
            self._write(self._file, self.latest)
        if self._conflicting:
            self._write(self._conflict_file, self._conflicting)

    def _search(self, root: bytes | None, after: int) -> SignedHead | None:
        now = self.refresh()
        assert now
        numbers = range(now.head.number, after, -1)
        for number in numbers[:_MOST_HEADS_SEARCHED]:
            signed = now if number == now.head.number else self._numbered(number, now.head)
            if signed.head.root == root:
                return signed
        if len(numbers) > _MOST_HEADS_SEARCHED:
            raise Declined(f"serves a root that none of its last {_MOST_HEADS_SEARCHED} heads has")
        return None

    def _check_follows(self, seen: MapHead, served: SignedHead) -> None:
        head = served.head
        if head.number >= seen.number and self._ancestor(head, seen.number) == seen:
            return
        self._conflicting = served
        if head.since > seen.since:
            raise ChangedHistory(
                f"has dropped its head {seen.number:,}. It declares that the map was restored or "
                f"begun anew at {time_text(head.since)}. {self._way_out}"
            )
        ending = f"Its reply is kept as {printable(str(self._conflict_file))}. {self._way_out}"
        if head.number < seen.number:
            raise OldRoot(f"has gone back from head {seen.number:,} to {head.number:,}. {ending}")
        raise ChangedHistory(
            f"has rewritten its history: head {seen.number:,} is another than it was. {ending}"
        )

    @property
    def _way_out(self) -> str:
        return f"To accept that, delete the head seen before: {printable(str(self._file))}"

    def _ancestor(self, head: MapHead, number: int) -> MapHead:
        if number == head.number:
            return head
        body = self._client.body(f"getheadpath?from={number}&to={head.number}", LARGEST_PATH_REPLY)
        with reading_reply():
            return ancestor(head, parse_path(body), number)

    def _numbered(self, number: int, newer: MapHead) -> SignedHead:
        signed = self._get(f"gethead?number={number}")
        if signed.head != self._ancestor(newer, number):
            raise BadAnswer(f"gives a head {number:,} that is not in its history")
        return signed

    def _get(self, target: str) -> SignedHead:
        body = self._client.body(target, LARGEST_REPLY)
        with reading_reply():
            return signed_head(body, self._client.public_key)

    def _read(self) -> SignedHead | None:
        try:
            return signed_head(self._file.read_bytes(), self._client.public_key)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise Refused(f"Cannot read {self._file}: {error.strerror}. See --data-dir.") from None
        except BadHead:
            raise Refused(f"{self._file} is damaged. Delete it to begin anew.") from None

    def _write(self, path: Path, signed: SignedHead) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, signed.body)
        except OSError as error:
            raise Refused(f"Cannot write {path}: {error.strerror}. See --data-dir.") from None
