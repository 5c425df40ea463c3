"""Record what F-PKI's map server replies: `python -m tests.answers.recorded.record PROGRAM`.

The maps are synthetic. The key is made for the recording, and signs nothing else.
"""

import gzip
import json
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from answers.responder import keys
from db.connection import Database
from db.setup import create_missing
from tests.support.logs import ca, cert, sha, write_log
from tests.support.map_client import MapClient
from tests.support.maps import Map
from tests.support.mysql import private_mysql, url_of
from tests.support.prefect import eventually

FILE = Path(__file__).with_name("replies.json.gz")
COLUMNS = {
    "certs": "cert_id, expiration, payload",
    "policies": "policy_id, expiration, payload",
    "domain_payloads": "domain_id, cert_ids, cert_ids_id, policy_ids, policy_ids_id",
    "tree": "key32, value",
    "root": "key32",
}
HEADERS = ("content-type", "x-content-type-options", "location")
_ROOT, _ISSUER = ca("Root"), ca("Issuer")
_NAMES = [f"site{n}.com" for n in range(40)] + ["a.site1.com", "b.a.site1.com", "Site2.com"]
_ROWS = {
    "empty": [],
    "one domain": [(cert("site0.com"),)],
    "many": [(cert(name, "popular.org"), _ISSUER, _ROOT) for name in _NAMES],
}
_QUERIES = [
    *_NAMES,
    *(f"absent{n}.net" for n in range(20)),
    *("popular.org", "policy.ch", "c.b.a.site1.com", "*.site1.com", "*.www.site1.com"),
    *("www.www.site1.com", "a.b.co.uk", "a.city.kobe.jp", "kobe.jp", "x.za", "a.xn--p1ai"),
    *("github.io", "localhost", "10.0.0.1", "ck", "www.ck", "site%31.com", "site1.com&domain=x"),
    *("", "com", "*.com", "www.gov.uk", "*.ck", "*", "a.com.", "a_b.com", "a.*.com", "-a.com"),
    *("%C3%BC.de", "a.com%0A", "a+b.com", "a.com;b", "%zz&domain=site1.com", "a" * 64 + ".com"),
    *("a." * 126 + "com", "a." * 127 + "com"),
]


def _targets(certs, policies):
    unknown = sha(b"unknown").hex()
    lists = [unknown, "abc", "zz" * 32, unknown + "0g" * 32, unknown + "%20" * 64]
    lists += ["".join([*certs[:3], unknown, *policies, *certs[:1]]), "".join(certs).upper() or "0"]
    kinds = ("getpayloads", "getcertpayloads", "getpolicypayloads")
    return [
        *(f"/getproof?domain={query}" for query in _QUERIES),
        *(f"/{kind}?ids={ids}" for kind in kinds for ids in lists),
        *("/getproof", "/", "/getproof/", "/nothing", "//getproof?domain=site1.com&a=b"),
    ]


@contextmanager
def _map_server(program, server, map_, key):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, folder = f"http://127.0.0.1:{port}", map_.folder
    certificate = folder / "certificate.pem"
    request = ["openssl", "req", "-new", "-x509", "-subj", "/CN=test", "-key", key]
    subprocess.run([*request, "-out", certificate], check=True)
    values = {"DBNAME": map_.target.database, "MYSQL_LOCALSOCKET": str(server.socket)}
    config = {
        "CTLogServerURLs": [f"{url}/no-log"],
        "DBConfig": {"Values": values | {"MYSQL_USER": "root", "collation": "binary"}},
        "CertificatePemFile": str(certificate),
        "PrivateKeyPemFile": str(key),
        "HttpAPIPort": port,
        "UpdateAt": "03:00:00",
        "UpdateTimer": "1d",
    }
    (file := folder / "config.json").write_text(json.dumps(config))

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([program, file]) as process:
        try:
            eventually(listens)
            yield MapClient(url, keys.pinned_form(keys.read_key(key)))
        finally:
            process.kill()


def _add_policy(map_, domain):
    policy = b'{"T":"*pc","O":{"Domain":"%b"}}' % domain
    row = sha(policy), "3000-01-01 00:00:00", policy
    map_.sql(f"INSERT INTO policies ({COLUMNS['policies']}) VALUES %s", row)
    map_.sql("INSERT INTO domain_policies (domain_id, policy_id) VALUES %s", (sha(domain), row[0]))
    map_.sql("INSERT INTO dirty (domain_id) VALUES (%s)", sha(domain))


def _hex(value):
    return value.hex() if isinstance(value, bytes) else value and str(value)


def record(program, folder):
    (key := folder / "key.pem").write_bytes(keys.private_pem(keys.new_key()))
    maps = {}
    with private_mysql(folder / "mysql") as server:
        for number, (name, rows) in enumerate(_ROWS.items()):
            (home := folder / str(number)).mkdir()
            map_ = Map(url_of(server).format(f"map{number}"), home)
            with Database(map_.target, select=False) as db:
                create_missing(db, "innodb")
            for domain in (b"site1.com", b"policy.ch") if name == "many" else ():
                _add_policy(map_, domain)
            if rows:
                map_.run(write_log(home / "source", rows), sole_writer=False, link_looked_up=False)
            with _map_server(program, server, map_, key) as client:
                tables = {
                    table: [[*map(_hex, row)] for row in map_.sql(f"SELECT {names} FROM {table}")]
                    for table, names in COLUMNS.items()
                }
                replies = {}
                for target in _targets(*([r[0] for r in tables[t]] for t in ("certs", "policies"))):
                    reply = client.get(target)
                    headers = [*map(reply.getheader, HEADERS)]
                    replies[target] = [reply.status, headers, reply.body.decode()]
            maps[name] = {"tables": tables, "replies": replies}
    document = {"key": key.read_text(), "maps": maps}
    FILE.write_bytes(gzip.compress(json.dumps(document).encode(), mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        record(sys.argv[1], Path(temporary))
