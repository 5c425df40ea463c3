"""A synthetic CT log, shaped like a real one, for the demo, the benchmark and the tests.

A row depends only on the seed and its log index, so more bundles extend the same log. Keys and
signatures are random bytes: the certificates parse, and do not verify. A leaf has about 1.3 KB
and 2.5 names; a third renew earlier names, 2% have expired and 0.1% are repeats.
"""

import random
from base64 import b64encode
from functools import cache
from hashlib import sha1, sha256
from pathlib import Path

from isal import igzip

from ctmap.bundles import BUNDLE_FOLDER
from synthetic import der as make
from synthetic.der import extension, oid, sequence, tagged

LOG_URL = "https://ct.googleapis.com/logs/eu1/xenon2025h1"
POPULAR_NAME = "sni.edge-cdn.example.com"
EXPIRED, VALID, YEAR = 1_620_000_000, 2_200_000_000, 365 * 86_400
_ROOTS, _INTERMEDIATES = 8, 40


def write_bundle(source: Path, first: int, rows: int, seed: int = 1, url: str = LOG_URL) -> Path:
    """Write one bundle of the log, unless it is there. Gives the server folder."""
    folder = source / url.replace("/", "_")
    path = folder / BUNDLE_FOLDER / f"{first}-{first + rows - 1}.gz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".new")
        with igzip.open(unfinished, "wb", 3) as file:
            for index in range(first, first + rows):
                file.write(row(seed, index, url))
        unfinished.rename(path)
    return folder


def row(seed: int, index: int, url: str = LOG_URL) -> bytes:
    repeat = random.Random(1 << 100 | seed << 40 | index)
    number = repeat.randrange(index) if index and repeat.random() < 0.001 else index
    rng = random.Random(2 << 100 | seed << 40 | number)
    site = rng.randrange(number) if number and rng.random() < 0.4 else number
    names = [name.encode() for name in _site_names(seed, site)]
    issuer, common, chain = _issuing_ca(int(rng.paretovariate(0.8) - 1) % _INTERMEDIATES)
    not_after = (EXPIRED if rng.random() < 0.02 else VALID) + rng.randrange(YEAR)
    logged = _poison_or_timestamps(rng)
    key_id = extension("551d0e", tagged(4, rng.randbytes(20)))
    extensions = [*common, key_id, make.alternative_names(names), logged]
    leaf = make.certificate(
        rng, issuer, sequence(make.common_name(names[0])), not_after, extensions
    )
    chain_hash = sha256(chain.replace(b";", b"")).hexdigest().encode()
    times = b"%d.0" % make.ISSUED, b"%d.0\n" % not_after
    columns = url.encode(), b"%d" % index, chain_hash, b64encode(leaf), chain, b" ".join(names)
    return b",".join((*columns, *times))


def _site_names(seed: int, site: int) -> list[str]:
    rng = random.Random(seed << 40 | site)
    label = rng.getrandbits(rng.randint(36, 64))
    base, kind = f"s{label:x}.{rng.choice(['com', 'net', 'org', 'ch'])}", rng.random()
    if kind < 0.005:
        return [POPULAR_NAME, base, f"*.{base}"]
    if kind < 0.89:
        return [base] if kind < 0.42 else [base, rng.choice(["www.", "*."]) + base]
    hosts = rng.randint(*((3, 8) if kind < 0.99 else (20, 100))) - 1
    return [base] + [f"host{host + 1}.{base}" for host in range(hosts)]


def _poison_or_timestamps(rng: random.Random) -> bytes:
    if rng.random() < 0.5:
        return extension("2b06010401d679020403", tagged(5), critical=True)
    head = b"\x00\x76\x00" + bytes(range(32)) + rng.randbytes(8) + b"\0\0\x04\x03\x00\x47"
    stamps = (head + rng.randbytes(71) for _ in range(2))
    return extension("2b06010401d679020402", tagged(4, b"\x00\xf0", *stamps))


@cache
def _issuing_ca(number: int) -> tuple[bytes, list[bytes], bytes]:
    """Its name, the extensions of all its leaves, and its chain column."""
    line = [f"Issuing CA {number}", f"Root {number % _ROOTS}"] + ["Old Root"] * (number % 5 == 4)
    chain = map(_ca, [*line[1:], line[-1]], line)
    return _ca_name(line[0]), _issuer_extensions(number), b";".join(map(b64encode, chain))


def _ca(issuer: str, subject: str) -> bytes:
    extensions = [make.IS_CA, *_issuer_extensions(0)]
    rng, names = random.Random(f"{issuer}/{subject}"), (_ca_name(issuer), _ca_name(subject))
    return make.certificate(rng, *names, VALID + 20 * YEAR, extensions)


def _ca_name(label: str) -> bytes:
    country = make.attribute("550406", b"CH", 0x13)
    organization = make.attribute("55040a", b"Example Trust Services")
    return sequence(country, organization, make.common_name(label.encode()))


def _issuer_extensions(number: int) -> list[bytes]:
    ocsp, issuers, crl = (
        tagged(0x86, f"http://{host}.example.net/ca{number}{suffix}".encode())
        for host, suffix in (("ocsp", ""), ("issuers", ".der"), ("crl", ".crl"))
    )
    access = sequence(oid("2b06010505073001"), ocsp), sequence(oid("2b06010505073002"), issuers)
    contents = {
        "551d25": [oid("2b06010505070301"), oid("2b06010505070302")],
        "551d23": [tagged(0x80, sha1(b"%d" % number).digest())],
        "2b06010505070101": list(access),
        "551d20": [sequence(oid("67810c010201"))],
        "551d1f": [sequence(tagged(0xA0, tagged(0xA0, crl)))],
    }
    key_usage = extension("551d0f", tagged(3, b"\x05\xa0"), critical=True)
    return [key_usage, *(extension(id_, sequence(*parts)) for id_, parts in contents.items())]
