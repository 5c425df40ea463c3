"""Coalescing: a domain's certificates and all their ancestors, unique, sorted and joined."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ctmap.ids import (
    ID,
    ID_SIZE,
    NO_ID,
    Ids,
    Indexes,
    digest,
    digests,
    first_of_each,
    id_array,
    id_list,
    sizes_of,
    split,
)

_CACHE_LIMIT = 200_000
_MEMBER = np.dtype([("domain", ">u4"), ("id", ID)])
_LABEL_BYTES = bytes(range(128)) + b"?" * 128


def domain_labels(names: Sequence[bytes]) -> Sequence[bytes]:
    """What `domains.domain_name` shows: 300 bytes of ASCII at most."""
    if max(map(len, names), default=0) <= 300 and b"".join(names).isascii():
        return names
    return [name[:300].translate(_LABEL_BYTES) for name in names]


class Lineages:
    """An issuer and its ancestors, cached. Ids that are not stored do not count."""

    def __init__(self, stored_parents: Callable[[Sequence[bytes]], Mapping[bytes, bytes]]) -> None:
        self._stored_parents = stored_parents
        self._parents: dict[bytes, bytes | None] = {}  # None: not stored

    def of(self, issuers: Sequence[bytes]) -> list[bytes]:
        """Each issuer's lineage, as joined ids."""
        if len(self._parents) > _CACHE_LIMIT:
            self._parents.clear()
        self._parents[NO_ID] = None
        wanted = set(issuers)
        while wanted := {id_ for id_ in wanted if id_ not in self._parents}:
            found = self._stored_parents(sorted(wanted))
            self._parents.update({id_: found.get(id_) for id_ in wanted})
            wanted = set(found.values())
        return [self._walk(issuer) for issuer in issuers]

    def _walk(self, id_: bytes) -> bytes:
        seen: set[bytes] = set()  # parents can form a loop
        while id_ not in seen and (parent := self._parents[id_]) is not None:
            seen.add(id_)
            id_ = parent
        return b"".join(seen)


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
    issuers = list(set(parents := id_list(links.parents)))
    lineage = dict(zip(issuers, lineages.of(issuers), strict=True))
    ancestors = list(map(lineage.__getitem__, parents))
    groups = [
        (links.domains, links.ids),
        (np.repeat(links.domains, sizes_of(ancestors) // ID_SIZE), id_array(ancestors)),
        (np.repeat(np.arange(len(held)), sizes_of(held) // ID_SIZE), id_array(held)),
    ]
    members = np.empty(sum(len(ids) for _, ids in groups), _MEMBER)
    members["domain"] = np.concatenate([domains for domains, _ in groups])
    members["id"] = np.concatenate([ids for _, ids in groups])
    members = _sorted_unique(members)
    sizes = np.bincount(members["domain"], minlength=count) * ID_SIZE
    return split(members["id"].tobytes(), sizes)


def _sorted_unique(members: np.ndarray) -> np.ndarray:
    # Sorting by the domain and the id's first four bytes, as one number, is far quicker than
    # comparing strings. The rare tie between different ids needs the full sort.
    whole = members.view(f"S{_MEMBER.itemsize}")
    heads = np.ndarray(len(members), ">u8", members, strides=_MEMBER.itemsize).astype(np.uint64)
    order = np.argsort(heads)
    whole = whole.take(order)
    first = first_of_each(whole)
    if (first != first_of_each(heads[order])).any():
        whole = np.sort(whole, kind="stable")
        first = first_of_each(whole)
    unique: np.ndarray = whole.compress(first).view(_MEMBER)
    return unique


@dataclass(frozen=True)
class Payloads:
    """Rows of `domain_payloads`, in key order. Empty bytes stand for NULL."""

    domains: Ids
    cert_ids: list[bytes]
    policy_ids: list[bytes]

    def hashed(self) -> tuple[list[bytes], list[bytes], Ids]:
        """cert_ids_id, policy_ids_id and the value in the tree (NO_ID: the domain leaves it)."""
        cert_hashes = id_list(digests(self.cert_ids))
        policy_hashes, values = [b""] * len(cert_hashes), cert_hashes.copy()
        if any(self.policy_ids) or not all(self.cert_ids):
            for i, (certs, policies) in enumerate(zip(self.cert_ids, self.policy_ids, strict=True)):
                if not certs:
                    cert_hashes[i], values[i] = b"", NO_ID
                if policies:
                    policy_hashes[i], values[i] = digest(policies), tree_value(certs, policies)
        return cert_hashes, policy_hashes, id_array(values)


def tree_value(cert_ids: bytes, policy_ids: bytes) -> bytes:
    return digest(np.sort(id_array([cert_ids, policy_ids])).tobytes())
