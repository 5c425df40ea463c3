"""Asking a map for entries that its head claims."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Literal, get_args

from answers.checking.claims import claiming, is_live, listed_log, owed_domains
from answers.checking.client import MapClient
from answers.checking.drawing import Witness, draw
from answers.checking.errors import Declined
from answers.checking.evidence import Leaf, NoEvidence, Omission
from answers.checking.history import History
from answers.checking.retries import patiently
from common.text import printable, time_text
from ctlog.errors import LogError
from ctlog.finding import open_log
from ctlog.loglist import LogInfo
from ctlog.rows import Row
from ctlog.web import Web
from ctmap.certificate import decode, names_in, read_expiry
from ctmap.der import Unreadable
from ctmap.ids import digest
from ctmap.map_head import LATEST_ZONE, CoveredLog, MapHead, SignedHead
from ctmap.names import as_asked, without_prefixes
from ctmap.query import is_answered
from ctmap.ranges import count_of
from report.progress import Watcher

Outcome = Literal["found", "missing", "expired", "rejected", "unaskable", "unchecked"]

_MOST_DECLINED = 10


class Sample:
    """What it has found stays valid if `run` raises."""

    def __init__(
        self,
        client: MapClient,
        history: History,
        unchecked: Callable[[str], None],
        warn: Callable[[str], None],
        max_age: timedelta,
    ) -> None:
        self._client, self._history, self._unchecked = client, history, unchecked
        self._warn, self._max_age = warn, max_age
        self._outcomes, self._drawn, self._declined = Counter[Outcome](), 0, 0
        self._logs: list[dict[str, Any]] = []
        self.missing: list[dict[str, Any]] = []
        self.evidence: Omission | None = None

    @property
    def summary(self) -> dict[str, Any]:
        counts = {outcome: self._outcomes[outcome] for outcome in get_args(Outcome)}
        counts["unchecked"] += self._drawn - self._outcomes.total()
        lists = {"logs": self._logs, "missing_entries": self.missing}
        return {"drawn": self._drawn, **counts, **lists}

    def run(
        self, signed: SignedHead, size: int, listed: Sequence[LogInfo], web: Web, watcher: Watcher
    ) -> None:
        # Only the list says where a log is: a head must not send us to addresses of its choice.
        known = {log.name: found for log in signed.logs if (found := listed_log(log, listed))}
        if others := [log.name for log in signed.logs if log.covered and log.name not in known]:
            names = printable(", ".join(others)[:1000])
            self._warn(f"These logs are not in the log list, and are not sampled: {names}")
        claims = [log for log in signed.logs if log.name in known]
        drawn = draw(claims, size)
        self._drawn = sum(map(len, drawn.values()))
        if not drawn:
            self._unchecked("The head claims no entry of a listed log. See --log-list.")
        with watcher.progress("sample") as show:
            for claim in (each for each in claims if each.name in drawn or self._is_old(each)):
                log = known[claim.name]
                try:
                    witness = Witness(open_log(log, web))
                    self._warn_if_stalled(claim, witness)
                    if claim.name not in drawn:
                        continue
                    counts = {"covered": count_of(claim.covered), "size": witness.present_head.size}
                    self._logs.append({"log": log.url, **counts})
                    for row in witness.rows(claim, drawn[claim.name]):
                        self._take(signed.head, witness, claim, row)
                        show(self._outcomes.total(), self._drawn, "entries")
                except LogError as error:
                    say = self._unchecked if claim.name in drawn else self._warn
                    say(f"The log {log.url} cannot be sampled. {error}")

    def _is_old(self, claim: CoveredLog) -> bool:
        """Whether the map last took entries from the log more than `max_age` ago."""
        now, quoted = datetime.now(UTC).timestamp(), claim.signed
        return bool(quoted and now - quoted.timestamp / 1000 > self._max_age.total_seconds())

    def _warn_if_stalled(self, claim: CoveredLog, witness: Witness) -> None:
        """It is no fault, since the head declares that gap."""
        behind = witness.present_head.size - (claim.covered[-1][1] + 1 if claim.covered else 0)
        if claim.signed and behind > 0 and self._is_old(claim):
            then = time_text(datetime.fromtimestamp(claim.signed.timestamp // 1000, UTC))
            self._warn(
                f"The map may have stalled: it is {behind:,} behind {witness.reader.log.url}, "
                f"and its latest head of that log is of {then}."
            )

    def _take(self, head: MapHead, witness: Witness, claim: CoveredLog, row: Row) -> None:
        try:
            self._outcomes[self._outcome(head, witness, claim, row)] += 1
        except Declined as error:
            if (declined := self._declined + 1) == _MOST_DECLINED:
                raise
            self._declined = declined
            entry = f"entry {row.index:,} of {witness.reader.log.url}"
            self._unchecked(f"For {entry}, the map server {error}")

    def _outcome(self, head: MapHead, witness: Witness, claim: CoveredLog, row: Row) -> Outcome:
        try:
            if not is_live(head, der := decode(row.leaf)):
                return self._exempted(der)
        except Unreadable:
            return "rejected"
        owed, queries = owed_domains(head, der), map(as_asked, sorted(names_in(der)))
        by_domain = {without_prefixes(query): query for query in queries if is_answered(query)}
        outcome: Outcome = "unaskable"
        for query in (query for domain, query in by_domain.items() if domain in owed):
            outcome = patiently(partial(self._ask, query, witness, claim.name, row.index, der))
            if outcome != "found":
                break
        return outcome

    def _exempted(self, der: bytes) -> Outcome:
        """An honest map can be as of a future time, but so can one that holds nothing."""
        assert self._history.latest  # only its statement's time was held against our clock
        if read_expiry(der)[0] < (self._history.latest.statement.time + LATEST_ZONE).timestamp():
            return "expired"
        self._unchecked("The head's as-of lies in the future, and exempts entries that are valid.")
        return "unchecked"

    def _ask(
        self, query: bytes, witness: Witness, log_name: str, index: int, der: bytes
    ) -> Outcome:
        domain = self._client.prove(query)[-1]
        # What the map owes is judged by the head of this very proof, which may be a later one.
        signed = self._history.head_of(domain)
        if digest(der) in domain.certificates:
            self._client.documents([digest(der)])
            return "found"
        if not is_live(signed.head, der):
            return self._exempted(der)
        claim = claiming(signed, log_name, index)
        if not claim or domain.name not in owed_domains(signed.head, der):
            self._unchecked("The map withdrew its claim to drawn entries during the check.")
            return "unchecked"
        documents = list(self._client.completed([domain]).documents.values())
        log_head = witness.head_for(claim, index)
        data, path = witness.reader.inclusion(log_head, index)
        if not (leaf := Leaf(data)).logs(der):
            raise LogError(f"It has signed two different entries for the index {index:,}.")
        if any(map(leaf.logs, documents)):
            return "found"
        shown = documents if leaf.is_precertificate else []
        omission = Omission(signed, log_name, index, log_head, leaf, path, domain, shown)
        self.missing.append(omission.summary)
        if not self.evidence:
            with suppress(NoEvidence):
                omission.verify(lambda: [witness.reader.log])
                self.evidence = omission
        return "missing"
