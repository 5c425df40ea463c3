from base64 import b64encode
from hashlib import sha256

import pytest
from isal import igzip

from tests.support.logs import ca, cert, sha


@pytest.mark.slow
def test_domain_with_a_million_certificates(map_, tmp_path):
    # Trailing bytes are hashed too, so each makes another certificate.
    leaf, issuer, ids = cert("popular.example").der, ca("Issuer"), []
    chain, folder = b64encode(issuer.der), tmp_path / "log" / "bundled"
    folder.mkdir(parents=True)
    for first in range(0, 1_000_000, 250_000):
        with igzip.open(folder / f"{first}-{first + 249_999}.gz", "wb", 1) as file:
            for index in range(first, first + 250_000):
                der = leaf + index.to_bytes(4)
                ids.append(sha256(der).digest())
                file.write(b"https://log,%d,0,%b,%b,,0,0\n" % (index, b64encode(der), chain))
    try:
        record = map_.run(folder.parent, processes=True)
        right = b"".join(sorted([*ids, issuer.id]))
        assert map_.sql("SELECT cert_ids, cert_ids_id FROM domain_payloads") == [
            (right, sha(right))
        ]
        assert record.ingested == map_.count("domain_certs") == 1_000_000
    finally:
        for table in ("certs", "domain_certs"):
            map_.sql(f"TRUNCATE TABLE {table}")
