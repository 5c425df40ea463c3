"""What a check can find, and the way out of each."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice

_EXAMPLES = 5
_REPAIR = "Run `ingest verify --repair`."
_READ_AGAIN = "Read the bundles again with `ingest run --force`."

KINDS = {
    "unfinished": ("unfinished work", "Run the same command again, or `ingest smt`."),
    "dirty": ("domains in `dirty` that the tree may lack", "Run `ingest smt`."),
    "damaged_certificate": (
        "certificates that do not match their id",
        "Read the bundles again with `ingest run --force --on-duplicate overwrite`.",
    ),
    "wrong_expiration": ("certificates with a wrong expiration", _REPAIR),
    "missing_parent": ("parents that are not stored", _READ_AGAIN),
    "missing_link": ("names in certificates that have no link", _REPAIR),
    "dangling_link": (
        "links to a certificate or policy that is not stored",
        f"{_REPAIR} Unless it was pruned, `ingest run --force` brings a certificate back.",
    ),
    "stray_link": ("links to a certificate that lacks the name", _REPAIR),
    "missing_domain": ("domains that are missing from `domains` or misnamed there", _REPAIR),
    "stray_domain": ("rows in `domains` without any link", _REPAIR),
    "wrong_payload": ("payloads that are missing, stray or differ from their links", _REPAIR),
    "wrong_root": ("a root that is not that of the payloads", _REPAIR),
    "missing_tree_row": ("tree rows that are missing", _REPAIR),
    "wrong_tree_row": ("tree rows with a wrong value", _REPAIR),
    "stray_tree_row": ("tree rows that belong to no root", _REPAIR),
    "wrong_proof": ("domains whose proof does not lead to their payload and the root", _REPAIR),
}


@dataclass
class Problems:
    counts: dict[str, int] = field(default_factory=dict)
    examples: dict[str, list[str]] = field(default_factory=dict)

    def add(self, kind: str, found: Collection[bytes | str], count: int | None = None) -> None:
        """`found` holds ids, or descriptions."""
        if count := len(found) if count is None else count:
            self.counts[kind] = self.counts.get(kind, 0) + count
            shown = self.examples.setdefault(kind, [])
            for each in islice(found, _EXAMPLES - len(shown)):
                shown.append(each.hex() if isinstance(each, bytes) else each)

    def add_all(self, others: Iterable["Problems"]) -> None:
        for other in others:
            for kind, count in other.counts.items():
                self.add(kind, other.examples[kind], count)

    def __bool__(self) -> bool:
        return bool(self.counts)

    def listed(self) -> list[dict[str, object]]:
        return [
            {
                "kind": kind,
                "count": self.counts[kind],
                "description": description,
                "examples": self.examples[kind],
                "advice": advice,
            }
            for kind, (description, advice) in KINDS.items()
            if kind in self.counts
        ]


@dataclass(frozen=True)
class Verdict:
    problems: Problems  # those that the map has now
    repaired: Problems
