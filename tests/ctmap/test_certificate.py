import random
import warnings
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import NameOID

from ctmap.bundle_file import open_bundle
from ctmap.certificate import decode, may_issue, read_expiry, read_fields, read_names
from ctmap.der import Unreadable
from ctmap.not_after import GENERALIZED_TIME, UTC_TIME, read_time
from ctmap.rows import read_rows
from synthetic import der as make
from tests.support.logs import ca, cert


def fields(der):
    found = read_fields([der])
    assert not found.faults
    return found.expiries[0], set(found.names)


def fields_by_cryptography(der):
    read = x509.load_der_x509_certificate(der)
    names = [each.value for each in read.subject.get_attributes_for_oid(NameOID.COMMON_NAME)][-1:]
    with suppress(x509.ExtensionNotFound):
        alternative = read.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        names += alternative.get_values_for_type(x509.DNSName)
    return int(read.not_valid_after_utc.timestamp()), {name.encode() for name in names if name}


def random_certificate(rng):
    def text(letters, most):
        return "".join(rng.choices(letters, k=rng.randint(1, most)))

    key = Ed25519PrivateKey.from_private_bytes(rng.randbytes(32))
    kinds = rng.choices([NameOID.COMMON_NAME, NameOID.LOCALITY_NAME], k=rng.randint(0, 4))
    name = x509.Name([x509.NameAttribute(kind, text('aZ,"\n\\é中 .', 20)) for kind in kinds])
    end = datetime.fromtimestamp(rng.randrange(-6 * 10**8, 10 ** rng.randint(9, 11)), UTC)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), rng.getrandbits(150) + 1, end, end
    )
    forms = rng.choices([x509.DNSName, x509.UniformResourceIdentifier], k=rng.choice([1, 1, 3, 90]))
    extensions = [
        x509.SubjectAlternativeName([form(text("abC*.-,", 300)) for form in forms]),
        x509.IssuerAlternativeName([x509.DNSName("issuer.example")]),
        x509.BasicConstraints(False, None),
        x509.UnrecognizedExtension(
            x509.ObjectIdentifier("1.3.17"), rng.randbytes(rng.randrange(200))
        ),
    ]
    for each in rng.sample(extensions, rng.randint(0, 4)):
        builder = builder.add_extension(each, rng.random() < 0.3)
    return builder.sign(key, None).public_bytes(Encoding.DER)


@pytest.mark.parametrize("seed", range(4))
def test_fields_agree_with_cryptography(seed):
    rng = random.Random(seed)
    for _ in range(150):
        der = random_certificate(rng)
        assert fields(der) == fields_by_cryptography(der), der.hex()


def test_fields_of_real_certificates_agree_wherever_cryptography_reads_them(shared):
    compared = 0
    for path in shared.glob("real/*/bundled/*.gz"):
        with open_bundle(path) as (text, _), warnings.catch_warnings(action="ignore"):
            for row in read_rows(text):
                try:
                    right = fields_by_cryptography(decode(row.leaf))
                except Exception:  # it refuses in many ways
                    continue
                der = decode(row.leaf)
                expiry, subject, end = read_expiry(der)
                assert (expiry, read_names(der, subject, end)[0]) == right, (path, row.log_index)
                compared += 1
    assert compared > 2400


@pytest.mark.parametrize(
    ("tag", "text", "right"),
    [
        (UTC_TIME, b"491231235959Z", "2049-12-31T23:59:59"),
        (UTC_TIME, b"500101000000Z", "1950-01-01T00:00:00"),
        (UTC_TIME, b"3006151230", "2030-06-15T12:30:00"),
        (UTC_TIME, b"300615123060Z", "2030-06-15T12:30:59"),
        (GENERALIZED_TIME, b"20300615123045.999+0200", "2030-06-15T10:30:45"),
        (GENERALIZED_TIME, b"99991231235959-0100", "9999-12-31T23:59:59"),
        (GENERALIZED_TIME, b"20300230000000Z", None),
        (GENERALIZED_TIME, b"00000101000000Z", None),
        (UTC_TIME, b"300615243000Z", None),
        (0x04, b"300615123000Z", None),
    ],
)
def test_not_after(tag, text, right):
    if right:
        assert read_time(tag, text) == datetime.fromisoformat(f"{right}Z").timestamp()
    else:
        with pytest.raises(Unreadable, match="NotAfter"):
            read_time(tag, text)


@pytest.mark.parametrize("text", [b"", b"QUJD RA==", b"QUJDRA", b"QUJDRA=\n", b"QQ==QUJD", b"QU-D"])
def test_base64_must_be_strict(text):
    with pytest.raises(Unreadable):
        decode(text)


def test_malformed_extension_keeps_the_names_that_can_be_read():
    broken = make.extension("551d11", make.sequence(make.tagged(0x82, b"b.example"), b"\x82\x7f"))
    subject = make.sequence(make.common_name("é.example".encode("utf-16-be"), 0x1E))
    extensions = [broken, make.alternative_names([b"c.example", b""])]
    der = make.certificate(random.Random(0), subject, subject, 0, extensions)
    names, warning = read_names(der, *read_expiry(der)[1:])
    assert names == {"é.example".encode(), b"b.example", b"c.example"}
    assert warning


def test_only_a_ca_may_issue():
    assert may_issue(ca("CA").der)
    assert not may_issue(cert("a.example").der)


def fuzzed(rng, der):
    der = bytearray(der)
    for _ in range(rng.randint(0, 3)):
        at = rng.randrange(len(der))
        new = rng.choice(
            [0, 1, 4, 6, 0x1E, 0x1F, 0x30, 0x39, 0x80, 0x81, 0x82, 0x84, 0xA3, der[at] ^ 1]
        )
        der[at : at + rng.choice([0, 50, *[1] * 12])] = [new]
    return bytes(der)


def assert_both_readers_agree(ders):
    """Gives the kinds of outcome."""
    found, names, outcomes = read_fields(ders), [set() for _ in ders], set()
    for name, owner in zip(found.names, found.owners, strict=True):
        names[owner].add(name)
    for number, der in enumerate(ders):
        may_issue(der)
        try:
            expiry, subject, end = read_expiry(der)
        except Unreadable as error:
            assert (found.faults[number], names[number]) == (str(error), set())
            outcomes.add("rejected")
        else:
            assert datetime.fromtimestamp(expiry, UTC)
            read = found.expiries[number], names[number], found.warnings.get(number)
            assert read == (expiry, *read_names(der, subject, end)), der.hex()
            outcomes.add("warned" if read[2] else "read")
    assert len(found.live) + len(found.faults) == len(ders)
    return outcomes


def test_fuzzed_certificates_are_read_or_rejected_alike_by_both_readers():
    rng = random.Random(1)
    seeds = [random_certificate(rng) for _ in range(60)] + [cert("a.example", "b.example").der]
    seeds = [der for der in seeds if len(der) < 1500]
    ders = [b"", b"0", *(fuzzed(rng, rng.choice(seeds)) for _ in range(40_000))]
    assert assert_both_readers_agree(ders) == {"rejected", "warned", "read"}


def test_both_readers_agree_on_real_certificates(shared):
    ders = []
    for path in shared.glob("real/*/bundled/*.gz"):
        with open_bundle(path) as (text, _):
            ders += [decode(row.leaf) for row in read_rows(text)]
    assert "read" in assert_both_readers_agree(ders)


def test_hundreds_of_names():
    many = cert(*(f"n{number}.example" for number in range(500)))
    assert fields(many.der)[1] == set(many.names)
