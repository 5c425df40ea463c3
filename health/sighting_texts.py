"""The words in which a person hears of new certificates. A message fits a chat's 2,000 letters."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from answers.sightings import ALL, described
from common.text import count_text, time_text
from ctmap.certificate import names_in
from ctmap.watchlist import Watchlist, concerns
from db.sightings import Sighting

_ROOM_FOR_A_LIST, _LONGEST_FIELD = 1000, 255
# Anybody can have a certificate logged, and a chat would act on a mention, a link or a tag in it.
_NOT_IN_A_NAME, _MARKUP = re.compile(rb"[^\w.*-]"), re.compile(r"[@<>\[\]`]|:(?=//)")


def of_one(sighting: Sighting, watchlist: Watchlist) -> tuple[str, str]:
    """A title and a body. The watched names come first, so that no others crowd them out."""
    facts = described(sighting)
    names = sorted(
        names_in(sighting.der),
        key=lambda n: (not (concerns(n, sighting.domain) or watchlist.concerned_by([n])), n),
    )
    domains = sorted(each.decode() for each in _domains(sighting, watchlist))
    lines = (
        f"Names: {_as_many_as_fit([_name(each) for each in names], ', ')}",
        f"Issuer: {_inert(facts['issuer'] or 'none')}",
        f"Valid: {facts['not_before'] or 'unknown'} to {facts['not_after']}",
        f"Log: {_inert(facts['log'])}, index {facts['log_index']}",
        f"{'Precertificate' if facts['precertificate'] else 'Certificate'}: {facts['id']}",
    )
    return f"new certificate for {_as_many_as_fit(domains, ', ', _LONGEST_FIELD)}", "\n".join(lines)


def of_many(sightings: Iterable[Sighting], watchlist: Watchlist) -> tuple[str, str]:
    """The domains with the fewest come first: a certificate for a quiet one is the larger news."""
    counts, certificates, first_seen = Counter[bytes](), 0, datetime.max.replace(tzinfo=UTC)
    for each in sightings:
        counts.update(_domains(each, watchlist))
        certificates, first_seen = certificates + 1, min(first_seen, each.seen.replace(tzinfo=UTC))
    ordered = sorted((count, domain.decode()) for domain, count in counts.items())
    total, since = count_text(certificates, "new certificate"), time_text(first_seen)
    only = ordered[0][1] if len(counts) == 1 else None
    lines = [f"{domain}: {count:,}" for count, domain in ordered]
    command = f"ingest lookup '{only or ALL}' --since {since}"
    body = _as_many_as_fit(lines, "\n") + f"\n\nThis lists them: {command}"
    return f"{total} for {only or f'{len(counts):,} watched domains'}", body


def _domains(sighting: Sighting, watchlist: Watchlist) -> set[bytes]:
    """Only one is stored with it, which may have left the setting since."""
    return {sighting.domain, *watchlist.concerned_by(names_in(sighting.der))}


def _as_many_as_fit(texts: Sequence[str], between: str, room: int = _ROOM_FOR_A_LIST) -> str:
    size = 0
    for count, text in enumerate(texts):
        if (size := size + len(text) + len(between)) > room:
            return between.join([*texts[:count], f"and {len(texts) - count:,} more"])
    return between.join(texts)


def _name(name: bytes) -> str:
    """A name that is too long keeps its end, which says whose it is."""
    text = _NOT_IN_A_NAME.sub(lambda found: b"\\x%02x" % found[0][0], name).decode()
    return text if len(text) <= _LONGEST_FIELD else f"...{text[-_LONGEST_FIELD:]}"


def _inert(text: str) -> str:
    return _MARKUP.sub(lambda found: f"\\x{ord(found[0]):02x}", text)[:_LONGEST_FIELD]
