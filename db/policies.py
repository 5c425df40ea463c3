"""Policy certificates and their links. Each write can be repeated."""

from collections.abc import Sequence

from sqlalchemy import LargeBinary, cast, delete, select
from sqlalchemy.dialects.mysql import insert

from ctmap.ids import digest, id_array
from ctmap.policy import Policy
from db.connection import Database, Row
from db.domains import mark_dirty, store_domains
from db.intents import PolicyChange
from db.schema import tables

_POLICIES, _LINKS = tables.policies, tables.domain_policies
_NEVER = "3000-01-01"  # the expiration that F-PKI's map server gives every policy


def apply(db: Database, change: PolicyChange) -> None:
    """A removed policy's row stays until the switch, since the stored root names it."""
    for policy in change.adds:
        _add(db, policy)
    if change.removes:
        _unlink(db, bytes.fromhex(change.removes))
    db.commit()


def _add(db: Database, policy: Policy) -> None:
    name = policy.domain.encode()
    mark_dirty(db, [digest(name)])  # first: MyISAM has no transactions
    row = {"policy_id": policy.id, "expiration": _NEVER, "payload": policy.payload.encode()}
    db.write(insert(_POLICIES).prefix_with("IGNORE").values(row))
    store_domains(db, id_array([digest(name)]), [name])
    db.write(
        insert(_LINKS).prefix_with("IGNORE").values(domain_id=digest(name), policy_id=policy.id)
    )


def linked_domains(db: Database, policy: bytes) -> list[bytes]:
    return [
        id_ for (id_,) in db.rows(select(_LINKS.c.domain_id).where(_LINKS.c.policy_id == policy))
    ]


def _unlink(db: Database, policy: bytes) -> None:
    mark_dirty(db, linked_domains(db, policy))
    db.write(delete(_LINKS).where(_LINKS.c.policy_id == policy))


def delete_unlinked(db: Database, policy: bytes) -> None:
    """One that is another policy's parent stays, since that one's domain still names it."""
    if not db.rows(select(1).where(_POLICIES.c.parent_id == policy).limit(1)):
        db.write(delete(_POLICIES).where(_POLICIES.c.policy_id == policy))


def linked_policies(db: Database, name: bytes | None) -> Sequence[Row]:
    """The domain's label, the id and the payload of each, for one domain or for all."""
    domains = tables.domains
    query = (
        select(cast(domains.c.domain_name, LargeBinary), _LINKS.c.policy_id, _POLICIES.c.payload)
        .join_from(_LINKS, _POLICIES, _POLICIES.c.policy_id == _LINKS.c.policy_id)
        .outerjoin(domains, domains.c.domain_id == _LINKS.c.domain_id)
        .order_by(domains.c.domain_name, _LINKS.c.policy_id)
    )
    return db.rows(query if name is None else query.where(_LINKS.c.domain_id == digest(name)))
