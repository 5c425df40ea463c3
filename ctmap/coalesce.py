"""Coalescing: a domain's certificates and all their ancestors, unique, sorted and joined."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ctmap import _native
from ctmap.columns import as_list
from ctmap.ids import ID, NO_ID, Ids, Indexes, digest, digests, id_array, sizes_of

_CACHE_LIMIT = 200_000
_LABEL_BYTES = bytes(range(128)) + b"?" * 128


def domain_labels(names: Sequence[bytes]) -> Sequence[bytes]:
    """What `domains.domain_name` shows: 300 bytes of ASCII at most."""
    if _native.are_labels(names, 300):
        return names
    return [name[:300].translate(_LABEL_BYTES) for name in names]


class Lineages:
    """An issuer and its ancestors, cached. Ids that are not stored do not count."""

    def __init__(self, stored_parents: Callable[[Sequence[bytes]], Mapping[bytes, bytes]]) -> None:
        self._stored_parents = stored_parents
        self._parents: dict[bytes, bytes | None] = {}  # None: not stored

    def parents_from(self, issuers: Iterable[bytes]) -> dict[bytes, bytes]:
        """These issuers and all their ancestors, each once and with its parent."""
        if len(self._parents) > _CACHE_LIMIT:
            self._parents.clear()
        self._parents[NO_ID] = None
        reached: dict[bytes, bytes] = {}
        level = set(issuers)
        while level:
            if unknown := sorted(id_ for id_ in level if id_ not in self._parents):
                found = self._stored_parents(unknown)
                self._parents.update({id_: found.get(id_) for id_ in unknown})
            stored = {id_: parent for id_ in level if (parent := self._parents[id_]) is not None}
            reached |= stored
            level = {id_ for id_ in stored.values() if id_ not in reached}  # parents can loop
        return reached


@dataclass(frozen=True)
class Links:
    """Stored certificates or policies, each with its parent and its domain's number."""

    domains: Indexes
    ids: Ids
    parents: Ids


def coalesce(
    count: int, links: Links, lineages: Lineages, held: Sequence[bytes] = ()
) -> list[bytes]:
    """The joined ids of domains 0 to count - 1, with any that they already hold."""
    return as_list(coalesced(count, links, lineages, held))


def coalesced(
    count: int, links: Links, lineages: Lineages, held: Sequence[bytes] = ()
) -> Sequence[bytes]:
    """The same as `coalesce`, in a packed column."""
    issuers = links.parents.tobytes()
    parents = lineages.parents_from(_native.distinct_ids(issuers))
    columns = links.domains.astype(np.intp).tobytes(), links.ids.tobytes(), issuers
    return _native.coalesced(count, columns, list(parents.items()), held)


@dataclass(frozen=True)
class Payloads:
    """Rows of `domain_payloads`, in key order. Empty bytes stand for NULL."""

    domains: Ids
    cert_ids: Sequence[bytes]
    policy_ids: Sequence[bytes]

    def hashes(self) -> tuple[Ids, Ids, Ids]:
        """cert_ids_id, policy_ids_id and the value in the tree. NO_ID is NULL, or no leaf."""
        certs, policies = digests(self.cert_ids), np.zeros(len(self.domains), ID)
        certs[sizes_of(self.cert_ids) == 0] = NO_ID
        values = certs.copy()
        for at in np.flatnonzero(sizes_of(self.policy_ids)).tolist():
            policies[at] = digest(self.policy_ids[at])
            values[at] = tree_value(self.cert_ids[at], self.policy_ids[at])
        return certs, policies, values


def tree_value(cert_ids: bytes, policy_ids: bytes) -> bytes:
    return digest(np.sort(id_array([cert_ids, policy_ids])).tobytes())
