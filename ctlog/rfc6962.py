"""Logs of RFC 6962: pages of entries, proved by the audit paths of a range's two ends."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import quote

from ctlog.entries import LARGEST_PAGE, read_page
from ctlog.errors import BadReply, LogError, Mismatch, Missing, NotProved, Throttled, TooMuch
from ctlog.heads import Head, head_in_sth
from ctlog.merkle import Place, audit_places, consistency_places, leaf_hash, node_from, root_from
from ctlog.reader import SMALL_REPLY, LogReader, Span
from ctlog.rows import Piece

T = TypeVar("T")

_MOST_ASKED, _STRETCH = 2048, 1000
# Pages grow back soon after an outage, and seldom once a larger page has failed again.
_PAGES_BEFORE_DOUBLING, _PAGES_BEFORE_DOUBLING_AGAIN = 8, 200
_TRIES_BEFORE_HALVING = 2
_WIDEST_STEP = 4096


class Rfc6962Reader(LogReader):
    _most_asked = _MOST_ASKED  # halved when a page does not get through
    _good_pages, _pages_to_double, _has_doubled = 0, _PAGES_BEFORE_DOUBLING, False
    _longest_page = 0
    _is_capped = False  # the longest page was a short one

    def head(self) -> Head:
        return self._ask("get-sth", lambda body: head_in_sth(body, self.log.key))

    def _root_at(self, older: Head, newer: Head) -> bytes:
        def read(body: bytes) -> bytes:
            places = consistency_places(older.size, newer.size)
            known = _nodes(_json(body), "consistency", places)
            if older.size.bit_count() == 1:
                known[0, older.size] = older.root
            if root_from(newer.size, known.get) != newer.root:
                raise Mismatch("the proof does not lead to the signed root")
            return root_from(older.size, known.get)

        return self._ask(f"get-sth-consistency?first={older.size}&second={newer.size}", read)

    def _stretch_end(self, first: int) -> int:
        """Many logs cut pages at multiples of their cap, so stretches end there too."""
        page = self._longest_page if self._is_capped else 1024
        length = page * -(-_STRETCH // page)
        return first - first % length + length - 1

    def _piece(self, head: Head, first: int, last: int) -> Piece:
        tries = 0.0

        def attempt() -> Piece:
            nonlocal tries
            most = self._most_asked
            end = min(last, first - first % most + most - 1 if most < _MOST_ASKED else last)
            url = f"{self.log.url}/ct/v1/get-entries?start={first}&end={end}"
            try:
                piece = self._work(read_page, self._web.get(url, LARGEST_PAGE, False), first, end)
            except BadReply as error:
                tries += error.cost
                if end > first and (isinstance(error, TooMuch) or tries >= _TRIES_BEFORE_HALVING):
                    self._halve(end - first + 1)
                    if not isinstance(error, Throttled):
                        error.cost = 0  # the smaller page is a new request
                raise
            self._learn(piece.last - first + 1, is_short=piece.last < end)
            return piece

        return self._web.patiently(f"Cannot get entry {first:,} and those after it", attempt)

    def _halve(self, count: int) -> None:
        half = 1 << (count - 1).bit_length() - 1
        self._most_asked, self._good_pages = min(self._most_asked, half), 0
        if self._has_doubled:
            self._pages_to_double = _PAGES_BEFORE_DOUBLING_AGAIN

    def _learn(self, count: int, is_short: bool) -> None:
        if count > self._longest_page or (is_short and count == self._longest_page):
            self._longest_page, self._is_capped = count, is_short
        self._good_pages += 1
        if self._most_asked == _MOST_ASKED:
            self._pages_to_double, self._has_doubled = _PAGES_BEFORE_DOUBLING, False
        elif self._good_pages >= self._pages_to_double:
            self._most_asked = min(_MOST_ASKED, 2 * self._most_asked)
            self._good_pages, self._has_doubled = 0, True

    def _prove(self, head: Head, span: Span) -> None:
        failure = f"Entries {span.first:,} to {span.last:,} do not lead to the signed root"
        known = dict(span.nodes)
        try:
            known |= self._beyond(head, span.first, span.ends[0], -1)
            known |= self._beyond(head, span.last, span.ends[1], 1)
        except LogError as error:
            if isinstance(error.__cause__, Missing):
                raise NotProved(f"{failure}: the log does not know one of them.") from None
            raise
        if root_from(head.size, known.get) != head.root:
            raise NotProved(f"{failure}.")

    def _leaf(self, head: Head, index: int) -> bytes:
        url = f"{self.log.url}/ct/v1/get-entries?start={index}&end={index}"
        try:
            return b64decode(_json(self._web.get(url, LARGEST_PAGE))["entries"][0]["leaf_input"])
        except (ValueError, TypeError, LookupError):
            raise BadReply("the reply is no page of entries") from None

    def _audit_path(self, head: Head, index: int, leaf: bytes) -> list[bytes]:
        before, after = (self._beyond(head, index, leaf_hash(leaf), way) for way in (-1, 1))
        return [node_from(at, (before | after).get) for at in audit_places(index, head.size)]

    def _beyond(self, head: Head, index: int, leaf: bytes, way: int) -> dict[Place, bytes]:
        """Nodes that cover all before this leaf (`way` is -1), or all after it (1).

        For a repeated leaf the log may prove the twin. Then we go on to its neighbours.
        """
        known, step, edge = dict[Place, bytes](), 1, head.size - 1 if way > 0 else 0
        while index != edge:
            if (path := self._path(head, index, leaf)) is not None:
                return known | {at: node for at, node in path.items() if (at[0] - index) * way > 0}
            if step > _WIDEST_STEP:
                raise NotProved(f"The log proves no entry near {index:,} at its own index.")
            further = index + way * min(step, abs(edge - index))
            first, last = sorted((index + way, further))
            wider = Span(first, first - 1)
            while wider.last < last:
                wider.add(self._piece(head, wider.last + 1, last))
            known, index, leaf, step = known | wider.nodes, further, wider.ends[way > 0], 2 * step
        return known

    def _path(self, head: Head, index: int, leaf: bytes) -> dict[Place, bytes] | None:
        """None if the log answers for another index."""

        def read(body: bytes) -> dict[Place, bytes] | None:
            proof = _json(body)
            if type(answered := proof.get("leaf_index")) is not int:
                raise BadReply("the reply is no proof")
            if answered != index:
                return None
            return _nodes(proof, "audit_path", audit_places(index, head.size))

        digest = quote(b64encode(leaf), safe="")
        return self._ask(f"get-proof-by-hash?hash={digest}&tree_size={head.size}", read)

    def _ask(self, request: str, read: Callable[[bytes], T]) -> T:
        def attempt() -> T:
            try:
                return read(self._web.get(url, SMALL_REPLY))
            except Missing as error:
                error.cost = Mismatch.cost  # the usual answer to a leaf that was changed
                raise

        url = f"{self.log.url}/ct/v1/{request}"
        return self._web.patiently(url.partition("?")[0], attempt)


def _json(body: bytes) -> dict[str, Any]:
    try:
        return {**json.loads(body)}
    except (ValueError, TypeError, RecursionError):
        raise BadReply("the reply is no JSON object") from None


def _nodes(reply: dict[str, Any], key: str, places: list[Place]) -> dict[Place, bytes]:
    try:
        hashes = [b64decode(text) for text in reply[key] or ()]
    except (ValueError, TypeError, KeyError):
        raise BadReply("the reply is no proof") from None
    if [len(each) for each in hashes] != [32] * len(places):
        raise Mismatch("the proof has the wrong length")
    return dict(zip(places, hashes, strict=True))
