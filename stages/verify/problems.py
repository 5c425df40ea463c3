"""What a check can find, and the way out of each."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice

_EXAMPLES = 5
_REPAIR = "Run `ingest verify --repair`."
_FROM_BUNDLES = "Run `ingest verify --bundles --repair`, with --source or the server folders."
_LOST = (
    f"{_FROM_BUNDLES} If the bundles cannot help, `ingest verify --repair --accept-loss` makes "
    "the root that of the stored certificates."
)

KINDS = {
    "unfinished": ("unfinished work", "Run the same command again, or `ingest smt`."),
    "dirty": ("domains in `dirty` that the tree may lack", "Run `ingest smt`."),
    "damaged_table": (
        "tables that fail MySQL's own check",
        "For InnoDB, run `ingest db restore`, or `ingest db reset` and ingest again. For MyISAM, "
        "run MySQL's REPAIR TABLE and then `ingest verify --bundles --repair`.",
    ),
    "missing_procedure": (
        "procedures that the map server's update needs and that are gone",
        "Run `ingest db init`. A mysqldump without --routines leaves them out.",
    ),
    "damaged_head": (
        "heads that are lost, or do not match their hash",
        "Run `ingest db restore`. Or `ingest verify --repair --accept-loss` begins a new history.",
    ),
    "distrusted_bundle": (
        "bundles that may have lost certificates in a crash or an earlier release's prune",
        "Read their logs again with `ingest run`.",
    ),
    "unchecked_bundle": (
        "bundles that could not be checked",
        "Name their place with --source, --store or the server folder. "
        "The next run takes in one that has changed, if you `touch` it in the source: a run goes "
        "by size and time. So does `ingest run --force`, which reads the whole log again.",
    ),
    "missing_certificate": ("certificates in the bundles that the map lacks", _FROM_BUNDLES),
    "wrong_parent": ("certificates with another parent than in the bundles", _FROM_BUNDLES),
    "unlinked_issuer": ("names of logged issuers that have no link", _FROM_BUNDLES),
    "fewer_certificates": ("certificates that were counted and are gone", _LOST),
    "lost_certificate": ("domains whose payload names a certificate that is gone", _LOST),
    "changed_parent": ("domains whose chains or policies differ from their payload", _LOST),
    "gained_parent": ("domains with an ancestor that their payload lacks", _LOST),
    "unexplained_root": ("a root that the stored certificates do not give", _LOST),
    "damaged_certificate": (
        "certificates that do not match their id",
        f"{_FROM_BUNDLES} If another program stored them, read their logs with "
        "`ingest run --force --on-duplicate overwrite`.",
    ),
    "wrong_expiration": ("certificates with a wrong expiration", _REPAIR),
    "missing_parent": (
        "parents that are not stored",
        f"{_FROM_BUNDLES} If another program left them out, read their logs with `ingest run`.",
    ),
    "missing_link": ("names in certificates that have no link", _REPAIR),
    "dangling_link": ("links to a certificate or policy that is not stored", _REPAIR),
    "stray_link": ("links to a certificate that lacks the name", _REPAIR),
    "missing_domain": ("domains that are missing from `domains` or misnamed there", _REPAIR),
    "stray_domain": ("rows in `domains` without any link", _REPAIR),
    "wrong_payload": ("payloads that are missing, stray or differ from their links", _REPAIR),
    "wrong_root": ("a root that is not that of the payloads", _REPAIR),
    "missing_tree_row": ("tree rows that are missing", _REPAIR),
    "wrong_tree_row": ("tree rows with a wrong value", _REPAIR),
    "stray_tree_row": (
        "tree rows that belong to no root",
        f"They harm no client, and the map server's own prune leaves some. {_REPAIR}",
    ),
    "wrong_proof": ("domains whose proof does not lead to their payload and the root", _REPAIR),
}
GONE = {"fewer_certificates", "lost_certificate"}
# With one of these, the stored certificates would give a wrong root.
LOSSES = {kind for kind, (_, advice) in KINDS.items() if advice == _LOST}
IN_CERTIFICATES = LOSSES | {kind for kind, (_, advice) in KINDS.items() if _FROM_BUNDLES in advice}
NEED_BUNDLES = {"distrusted_bundle", "unchecked_bundle"}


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

    def without(self, kinds: Collection[str]) -> "Problems":
        counts = {kind: count for kind, count in self.counts.items() if kind not in kinds}
        return Problems(counts, {kind: self.examples[kind] for kind in counts})

    def __bool__(self) -> bool:
        return bool(self.counts)

    def listed(self) -> list[dict[str, object]]:
        repair = _FROM_BUNDLES if self.counts.keys() & LOSSES else _REPAIR
        return [
            {
                "kind": kind,
                "count": self.counts[kind],
                "description": description,
                "examples": self.examples[kind],
                "advice": advice.replace(_REPAIR, repair),
            }
            for kind, (description, advice) in KINDS.items()
            if kind in self.counts
        ]


@dataclass(frozen=True)
class Verdict:
    problems: Problems  # those that the map has now
    repaired: Problems
