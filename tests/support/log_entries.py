"""Small entries for a test log, which cost microseconds each."""

from functools import cache
from hashlib import sha256

from synthetic import der as make
from synthetic.der import extension, oid, sequence, tagged
from synthetic.static_log import STARTED, Entry, certificate_entry, precertificate_entry, sized

NOT_AFTER = b"360101000000Z"
KINDS = ("certificate", "precertificate", "certificate", "precertificate", "delegated")
_NUMBER = b"#" * 10
_ECDSA = sequence(oid("2a8648ce3d040302"))
_POISON = extension("2b06010401d679020403", tagged(5), critical=True)
_SIGNS_PRECERTIFICATES = extension("551d25", sequence(oid("2b06010401d679020404")))


def _key(owner):
    kind = sequence(oid("2a8648ce3d0201"), oid("2a8648ce3d030107"))
    return sequence(kind, tagged(3, b"\0\2", sha256(owner).digest()))


def _tbs(issuer, subject, before=(), after=(), not_after=NOT_AFTER):
    authority = extension("551d23", sequence(tagged(0x80, sha256(issuer).digest()[:20])))
    return sequence(
        tagged(0xA0, tagged(2, b"\2")),
        tagged(2, b"\1"),
        _ECDSA,
        sequence(make.common_name(issuer)),
        sequence(tagged(0x17, b"200101000000Z"), tagged(0x17, not_after)),
        sequence(make.common_name(subject)),
        _key(subject),
        tagged(0xA3, sequence(*before, authority, *after)),
    )


def _signed(tbs):
    return sequence(tbs, _ECDSA, tagged(3, b"\0", sequence(tagged(2, b"\1"), tagged(2, b"\2"))))


ROOT = _signed(_tbs(b"Root", b"Root", [make.IS_CA]))
ISSUER = _signed(_tbs(b"Root", b"Issuing CA", [make.IS_CA]))
SIGNER = _signed(
    _tbs(b"Issuing CA", b"Precertificate Signer", [make.IS_CA, _SIGNS_PRECERTIFICATES])
)


def entry_for(names, kind="certificate", timestamp=STARTED, not_after=NOT_AFTER):
    """A `delegated` precertificate comes from a precertificate signing certificate."""
    alternatives = [make.alternative_names(names)]
    final = _tbs(b"Issuing CA", names[0], (), alternatives, not_after)
    if kind == "certificate":
        return certificate_entry(timestamp, _signed(final), (ISSUER, ROOT))
    signer, chain = {
        "precertificate": (b"Issuing CA", (ISSUER, ROOT)),
        "delegated": (b"Precertificate Signer", (SIGNER, ISSUER, ROOT)),
    }[kind]
    der = _signed(_tbs(signer, names[0], [_POISON], alternatives, not_after))
    return precertificate_entry(timestamp, der, chain, final, _key(b"Issuing CA"))


def name_at(index, site="example"):
    return f"n{index:010}.{site}.com"


@cache
def _template(kind, site):
    return entry_for([b"n%b.%b.com" % (_NUMBER, site.encode())], kind)


def small_entry(index, site="example"):
    """Of the kind KINDS[index % 5], for the one name `name_at(index)`."""
    _, logged, der, chain = _template(KINDS[index % len(KINDS)], site)
    number = b"%010d" % index
    return Entry(
        STARTED + index, logged.replace(_NUMBER, number), der.replace(_NUMBER, number), chain
    )


def unknown_entry():
    return Entry(STARTED, b"\0\7" + sized(3, b"of a type that nobody knows"), b"", ())


def unbound_entry():
    """The tree covers one name, and the precertificate beside it has another."""
    other = entry_for([b"unsigned.example.com"], "precertificate")
    honest = entry_for([b"signed.example.com"], "precertificate")
    return honest._replace(certificate=other.certificate)
