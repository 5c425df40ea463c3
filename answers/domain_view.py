"""A domain as `ingest lookup` and `ingest check` show it."""

from collections.abc import Container, Mapping
from typing import Any

from ctmap.description import describe, pem


def described_certificates(
    ders: Mapping[bytes, bytes], linked: Container[bytes], with_pem: bool = False
) -> dict[str, list[dict[str, Any]]]:
    """Those that are not `linked` to the domain itself are its issuers."""
    leaves, issuers = list[dict[str, Any]](), list[dict[str, Any]]()
    for id_, der in ders.items():
        described = describe(der) | {"id": id_.hex()} | ({"pem": pem(der)} if with_pem else {})
        (leaves if id_ in linked else issuers).append(described)
    return {
        "certificates": sorted(leaves, key=_expiry, reverse=True),
        "issuers": sorted(issuers, key=_expiry),
    }


def _expiry(described: dict[str, Any]) -> tuple[str, str]:
    return described["not_after"] or "", described["id"]
