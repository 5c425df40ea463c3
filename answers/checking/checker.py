"""One check of a map server: its head, some names, and a sample. Gives what `--json` prints."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey

from answers.checking.client import MapClient
from answers.checking.errors import UNCHECKED, NoAnswer, ServerError
from answers.checking.history import History
from answers.checking.proofs import Domain
from answers.checking.retries import patiently
from answers.checking.sampling import Sample
from answers.domain_view import described_certificates
from common.errors import Refused
from common.files import write_whole
from common.text import count_text, duration_text, printable, time_text
from ctlog.keys import public_key, read_key
from ctlog.loglist import LogInfo
from ctlog.web import Web
from ctmap.certificate import names_in
from ctmap.ids import digest
from ctmap.names import linked_names
from report.progress import Watcher

FOLDER = "checked"  # in the data folder
_ANY_NAME = b"example.com"


def read_map_key(path: Path) -> str:
    """In the form that `MapClient` takes."""
    if not isinstance(public_key(der := read_key(path)), RSAPublicKey):
        raise Refused(f"{path} is not an RSA key. Give the map's public key, not a log's.")
    return b64encode(der).decode()


@dataclass(frozen=True)
class SampleOrder:
    size: int
    listed: Sequence[LogInfo]
    web: Web  # for the logs
    evidence: Path


class Check:
    def __init__(self, client: MapClient, data_folder: Path, watcher: Watcher) -> None:
        self._client, self._watcher = client, watcher
        self._history = History(client, data_folder / FOLDER)
        self._has_head = False
        self._problems: list[dict[str, str]] = []
        self._warnings: list[str] = []
        self._found: dict[str, Any] = dict.fromkeys(("root", "head", "sample", "evidence"))
        self._found["names"] = []

    def run(
        self, names: Sequence[bytes], max_age: timedelta, order: SampleOrder | None = None
    ) -> dict[str, Any]:
        steps: list[Callable[[], object]] = [partial(self._head, max_age)]
        steps += [partial(self._name, name) for name in names]
        if not names:  # only a proof shows which root is served
            steps.append(partial(patiently, partial(self._prove, _ANY_NAME)))
        if order:
            steps.append(partial(self._sample, order, max_age))
        try:
            for step in steps:
                try:
                    step()
                except ServerError as error:
                    self._note(error.kind, f"The map server {error}")
                    if isinstance(error, NoAnswer):
                        break
        finally:
            self._history.remember()
        kinds = {problem["kind"] for problem in self._problems}
        status = "faulty" if kinds - {UNCHECKED} else "incomplete" if kinds else "ok"
        return {
            "url": self._client.url,
            "status": status,
            **self._found,
            "problems": self._problems,
            "warnings": self._warnings,
        }

    def _head(self, max_age: timedelta) -> None:
        if signed := patiently(self._history.refresh):
            self._has_head, head, before = True, signed.head, self._history.remembered
            age = datetime.now(UTC) - head.time
            self._found["head"] = {
                "number": head.number,
                "hash": head.hash.hex(),
                "time": time_text(head.time),
                "age_seconds": int(age.total_seconds()),
                "as_of": time_text(head.as_of),
                "follows": before.head.number if before else None,
            }
            if age > max_age:
                shown = duration_text(age.total_seconds())
                self._note("old_head", f"The map has made no head for {shown}. See --max-age")
            if head.as_of > signed.statement.time + timedelta(days=1):
                as_of = time_text(head.as_of)
                self._warn(f"The map claims no certificate that expires before {as_of}.")

    def _name(self, name: bytes) -> None:
        answer = patiently(lambda: self._client.completed(self._prove(name)))
        domains = [_shown(domain, answer.documents) for domain in answer.domains]
        found = {"name": printable(name), "root": domains[-1]["root"], "domains": domains}
        self._found["names"].append(found | {"valid": True})

    def _sample(self, order: SampleOrder, max_age: timedelta) -> None:
        if not (self._has_head and (signed := self._history.latest)):
            self._note(
                UNCHECKED, "The map server gives no valid head, so there is no claim to sample"
            )
            return
        unchecked = partial(self._note, UNCHECKED)
        sample = Sample(self._client, self._history, unchecked, self._warn, max_age)
        try:
            sample.run(signed, order.size, order.listed, order.web, self._watcher)
        finally:
            self._found["sample"] = sample.summary
            if sample.missing:
                count = count_text(len(sample.missing), "live certificate")
                self._note("missing_entry", f"The map lacks {count} that its head claims")
            if sample.evidence:
                self._keep(sample.evidence.as_file(), order.evidence)

    def _keep(self, evidence: bytes, path: Path) -> None:
        try:
            write_whole(path, evidence)
            self._found["evidence"] = str(path)
        except OSError as error:
            self._note(UNCHECKED, f"Cannot write the evidence {path}: {error.strerror}")

    def _prove(self, name: bytes) -> list[Domain]:
        domains = self._client.prove(name, with_parent=self._has_head)
        if self._has_head:
            self._history.head_of(domains[-1])
        self._found["root"] = root.hex() if (root := domains[-1].root) else None
        return domains

    def _warn(self, text: str) -> None:
        self._warnings.append(text)
        self._watcher.warn(text)

    def _note(self, kind: str, text: str) -> None:
        problem = {"kind": kind, "text": text.removesuffix(".") + "."}
        if problem not in self._problems:
            self._problems.append(problem)


def _shown(domain: Domain, documents: dict[bytes, bytes]) -> dict[str, Any]:
    ders = {id_: documents[id_] for id_ in domain.certificates}
    linked = {id_ for id_, der in ders.items() if domain.name in linked_names(names_in(der), True)}
    return {
        "name": printable(domain.name),
        "domain_id": digest(domain.name).hex(),
        "present": bool(domain.ids),
        "valid": True,
        "root": domain.root.hex() if domain.root else None,
        **described_certificates(ders, linked),
        "policies": [id_.hex() for id_ in domain.policies],
    }
