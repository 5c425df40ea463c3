"""The tables that are keyed by domain: links, payloads and `dirty`."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ctmap.coalesce import Lineages, Links, Payloads, coalesce, domain_labels
from ctmap.columns import id_column, take
from ctmap.ids import ID, NO_ID, Ids, Mask, id_array, id_list, shard_of
from db import aside
from db.certs import CERTS, POLICIES, Kind, parent_or_none
from db.connection import Database
from db.keys import IDS_AT_ONCE, KeyRange, between, delete, fetch, picking
from db.loader import Columns, load
from db.waiting import without_holding_up

DIRTY_PAGE = 20_000
_CLAIMED = 2  # as `coalesced`, which any writer that marks the domain again sets to 0


def stored_payloads(db: Database, domains: Ids) -> Payloads:
    """What these sorted domains hold for the map server. One without a payload holds nothing."""
    return _read_payloads(db, domains, "domain_payloads")


def latest_payloads(db: Database, domains: Ids) -> Payloads:
    """The same, with what the open change keeps aside."""
    return _read_payloads(db, domains, *_payload_tables(db))


def _payload_tables(db: Database) -> list[str]:
    """A table with all domains, and perhaps one with newer rows for some of them."""
    found = aside.present(db)
    if aside.NEXT_PAYLOADS in found:
        return [aside.NEXT_PAYLOADS]
    return ["domain_payloads", *found & {aside.CHANGED_PAYLOADS}]


def _read_payloads(db: Database, domains: Ids, *tables: str) -> Payloads:
    certs, policies = [b""] * len(domains), [b""] * len(domains)
    columns = "IFNULL(cert_ids, _binary''), IFNULL(policy_ids, _binary'')"
    for table in tables:
        rows = fetch(db, table, "domain_id", columns, id_list(domains))
        places = np.searchsorted(domains, id_array([row[0] for row in rows])).tolist()
        for place, row in zip(places, rows, strict=True):
            _, certs[place], policies[place] = row
    return Payloads(domains, certs, policies)


def payload_columns(payloads: Payloads) -> tuple[Columns, Ids]:
    """Their rows, where all columns but the first can be NULL, and their tree values."""
    cert_hashes, policy_hashes, values = payloads.hashes()
    columns = {
        "domain_id": id_column(payloads.domains),
        "cert_ids": payloads.cert_ids,
        "cert_ids_id": id_column(cert_hashes, nullable=True),
        "policy_ids": payloads.policy_ids,
        "policy_ids_id": id_column(policy_hashes, nullable=True),
    }
    return columns, values


def store_payloads(db: Database, payloads: Payloads, changed: Mask | None = None) -> Ids:
    """Write them (or the changed ones), and remove empty domains. Gives all their tree values."""
    columns, values = payload_columns(payloads)
    gone = values == NO_ID
    wanted = np.ones(len(gone), bool) if changed is None else changed | gone
    table, *waiting = _payload_tables(db)
    if waiting:
        # No client asks for the payload of a domain that the root lacks, so a new one can go in.
        rows = fetch(db, table, "domain_id", "shard", id_list(payloads.domains[wanted]))
        served = np.zeros(len(gone), bool)
        served[np.searchsorted(payloads.domains, id_array([row[0] for row in rows]))] = True
        _replace_rows(db, waiting[0], columns, served)
        wanted &= ~served
    delete(db, table, "domain_id", id_list(payloads.domains[wanted & gone]))
    delete(db, "domains", "domain_id", id_list(payloads.domains[gone]))
    _replace_rows(db, table, columns, wanted & ~gone)
    return values


def _replace_rows(db: Database, table: str, columns: Columns, wanted: Mask) -> None:
    if not wanted.all():
        columns = {name: take(column, np.flatnonzero(wanted)) for name, column in columns.items()}
    load(db, table, columns, replace=True, nullable=list(columns)[1:])


def store_links(db: Database, links: Ids) -> None:
    load(db, "domain_certs", link_columns(links))


def link_columns(links: Ids) -> Columns:
    """Each link is a domain's id followed by a certificate's."""
    domains, certs = np.ascontiguousarray(links).view(ID).reshape(-1, 2).T
    return {"domain_id": id_column(domains), "cert_id": id_column(certs)}


def store_domains(db: Database, ids: Ids, names: Sequence[bytes], replace: bool = False) -> None:
    load(db, "domains", domain_columns(ids, names), replace=replace)


def domain_columns(ids: Ids, names: Sequence[bytes]) -> Columns:
    return {"domain_id": id_column(ids), "domain_name": domain_labels(names)}


def stored_links(
    db: Database, kind: Kind, domains: Sequence[bytes]
) -> tuple[Links, list[tuple[bytes, bytes]]]:
    """The sorted domains' links: those whose target is stored, and the dangling ones."""
    number = {domain: index for index, domain in enumerate(domains)}
    columns = f"item.domain_id, item.{kind.key}, target.shard, target.parent_id"
    target = (
        f"LEFT JOIN {kind.table} AS target ON target.{kind.key} = item.{kind.key} "
        f"AND target.shard = ORD(item.{kind.key}) >> 3"
    )
    owners, ids, parents, dangling = [], [], [], []
    for links, where in picking(kind.links, "domain_id", domains):
        select = f"SELECT {columns} FROM {links} {target} WHERE {where}"
        for domain, id_, stored, parent in db.stream(select):
            if stored is None:
                dangling.append((domain, id_))
            else:
                owners.append(number[domain])
                ids.append(id_)
                parents.append(parent_or_none(parent))
    return Links(np.array(owners, np.intp), id_array(ids), id_array(parents)), dangling


def recomputed(db: Database, kind: Kind, domains: Sequence[bytes], known: Lineages) -> list[bytes]:
    """Coalesce the sorted domains from the tables, and delete their dangling links."""
    links, dangling = stored_links(db, kind, domains)
    delete_links(db, kind, dangling)
    return coalesce(len(domains), links, known)


def recomputed_payloads(
    db: Database, domains: Sequence[bytes], known: tuple[Lineages, Lineages]
) -> Payloads:
    """`known` are the lineages of certificates and of policies."""
    certs = recomputed(db, CERTS, domains, known[0])
    return Payloads(id_array(domains), certs, recomputed(db, POLICIES, domains, known[1]))


def delete_links(db: Database, kind: Kind, links: Sequence[tuple[bytes, bytes]]) -> None:
    for start in range(0, len(links), IDS_AT_ONCE):
        rows = ",".join(
            f"ROW(X'{domain.hex()}',{shard_of(domain)},X'{id_.hex()}')"
            for domain, id_ in links[start : start + IDS_AT_ONCE]
        )
        db.write(
            f"DELETE link FROM (VALUES {rows}) AS doomed (domain, part, id) STRAIGHT_JOIN "
            f"{kind.links} AS link FORCE INDEX (PRIMARY) ON link.domain_id = doomed.domain "
            f"AND link.shard = doomed.part AND link.{kind.key} = doomed.id"
        )


def mark_dirty(db: Database, domains: Iterable[bytes]) -> None:
    """A domain that is already dirty counts as not coalesced again."""
    load(db, "dirty", {"domain_id": sorted(domains)}, replace=True)


def mark_coalesced(db: Database, domains: Sequence[bytes]) -> None:
    for rows, where in picking("dirty", "domain_id", domains):
        db.write(f"UPDATE {rows} SET coalesced = TRUE WHERE {where}")


def has_coalesced(db: Database) -> bool:
    """Whether some dirty domain's payload is newer than its leaf."""
    return bool(db.rows("SELECT 1 FROM dirty WHERE coalesced > 0 LIMIT 1"))


def has_uncoalesced(db: Database) -> bool:
    return bool(db.rows("SELECT 1 FROM dirty WHERE coalesced = FALSE LIMIT 1"))


def claim_coalesced(db: Database, keys: KeyRange) -> None:
    """Mark the dirty domains that the tree is about to take in."""
    _each_dirty(db, keys, f"UPDATE dirty SET coalesced = {_CLAIMED}", "coalesced = TRUE")


def truncate_dirty_if_coalesced(db: Database) -> None:
    """The lock keeps another writer from marking a domain between the look and the TRUNCATE."""
    without_holding_up(db, "LOCK TABLES dirty WRITE", "dirty")
    if not has_uncoalesced(db):
        db.write("TRUNCATE TABLE dirty")
    db.rows("UNLOCK TABLES")


def forget_claimed(db: Database, keys: KeyRange) -> None:
    _each_dirty(db, keys, "DELETE FROM dirty", f"coalesced = {_CLAIMED}")


def _each_dirty(db: Database, keys: KeyRange, change: str, where: str) -> None:
    for page in domain_pages(db, "dirty", keys, where):
        db.write(f"{change} WHERE {between('domain_id', page[0], page[-1] + bytes(1))} AND {where}")
        db.commit()


def domain_pages(
    db: Database, table: str, keys: KeyRange, where: str = "TRUE"
) -> Iterator[list[bytes]]:
    """A key range's domains in `dirty` or `domain_payloads`, in key order."""
    low, high = keys
    table = _payload_tables(db)[0] if table == "domain_payloads" else table
    while rows := db.rows(
        f"SELECT domain_id FROM {table} FORCE INDEX (PRIMARY) "
        f"WHERE {between('domain_id', low, high)} AND {where} ORDER BY domain_id LIMIT {DIRTY_PAGE}"
    ):
        yield [domain for (domain,) in rows]
        if len(rows) < DIRTY_PAGE:
            return
        low = rows[-1][0] + b"\0"


def count_uncoalesced(db: Database, keys: KeyRange) -> int:
    where = f"{between('domain_id', *keys)} AND coalesced = FALSE"
    return int(db.value(f"SELECT COUNT(*) FROM dirty WHERE {where}"))
