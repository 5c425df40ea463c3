"""A count and a digest for each table, in the form of the cases' expected.tsv."""

from hashlib import sha256


def _hex(value):
    return (value or b"").hex().upper()


def _sum(value):
    return "-" if value is None else sha256(value).hexdigest()


def _hex_or_dash(value):
    return "-" if value is None else _hex(value)


_TABLES = {
    "certs": {"cert_id": _hex, "parent_id": _hex, "expiration": str, "payload": _sum},
    "domains": {"domain_id": _hex, "CAST(domain_name AS BINARY)": _hex},
    "domain_certs": {"domain_id": _hex, "cert_id": _hex},
    "domain_payloads": {
        "domain_id": _hex,
        "cert_ids": _sum,
        "cert_ids_id": _hex_or_dash,
        "policy_ids": _sum,
        "policy_ids_id": _hex_or_dash,
    },
    "tree": {"key32": _hex, "value": _hex},
}


def fingerprint(db):
    rows = {table: db.rows(f"SELECT {', '.join(of)} FROM {table}") for table, of in _TABLES.items()}
    dirty, root = db.value("SELECT COUNT(*) FROM dirty"), db.value("SELECT key32 FROM root")
    return fingerprint_of(rows, root, dirty)


def fingerprint_of(rows, root, dirty=0):
    lines = []
    for table, columns in _TABLES.items():
        total = 0
        for row in rows[table]:
            text = "|".join(show(value) for show, value in zip(columns.values(), row, strict=True))
            total ^= int.from_bytes(sha256(text.encode()).digest()[:8])
        lines.append(f"{table}\t{len(rows[table])}\t{total:016X}")
    return [*lines, f"dirty\t{dirty}\t-", f"root\t{int(bool(root))}\t{_hex_or_dash(root)}"]


def expected(file):
    return [line for line in file.read_text().splitlines() if not line.startswith("#")]


def expected_by_default(case):
    """A case has a file for the default rule for names only where that gives another map."""
    linked = case / "expected-linked.tsv"
    return expected(linked if linked.exists() else case / "expected.tsv")
