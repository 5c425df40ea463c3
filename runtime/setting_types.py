"""Times, sizes and choices, in the ways that people type them."""

import os
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

from dateutil import parser as date_parser
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
)


def parse_time(value: object) -> datetime:
    """A whole second in UTC, from ISO 8601, a date in words or Unix seconds."""
    if isinstance(value, datetime):
        moment = value
    elif isinstance(value, date):
        moment = datetime(value.year, value.month, value.day, tzinfo=UTC)
    else:
        moment = _time_from_text(str(value).strip())
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return aware.astimezone(UTC).replace(microsecond=0)


def _time_from_text(text: str) -> datetime:
    advice = "write it as 2025-01-31 or 2025-01-31T12:00:00Z"
    if re.fullmatch(r"@?\d{9,10}", text):
        return datetime.fromtimestamp(int(text.lstrip("@")), UTC)

    def zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:
            raise ValueError(f"unknown time zone {name}")
        return offset

    # Two readings that differ in every guess agree only if the text leaves nothing to guess.
    year_first = bool(re.match(r"\d{4}", text))
    guesses = [(datetime(2000, 1, 1), False), (datetime(2004, 3, 3), not year_first)]  # noqa: DTZ001
    try:
        first, second = (
            date_parser.parse(text, default=default, dayfirst=day_first, tzinfos=zone)
            for default, day_first in guesses
        )
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time: {advice}") from None
    # "UTC+2" means opposite things to people and to POSIX.
    if first != second or not re.search(r"\d{4}", text) or re.search(r"(UTC|GMT)[+-]", text):
        raise ValueError(f"{text!r} could mean more than one time: {advice}")
    return first


def _fixed_time(value: object) -> datetime | None:
    """`now` fixes no time, so a stopped run is the same run when its command is repeated."""
    return None if value is None or _lower(value) == "now" else parse_time(value)


def _size_with_unit(value: object) -> object:
    if re.fullmatch(r"\s*[1-9]\d{0,5}(\.\d+)?\s*", str(value)):
        raise ValueError(f"{value} would be bytes: give it a unit, as in {value}GB")
    if isinstance(value, str):
        if not re.fullmatch(r"\s*\d+(\.\d+)?\s*([kmgtp]i?)?b?\s*", value, re.IGNORECASE):
            raise ValueError(f"{value!r} is not a size: write it as 512MB, 1.5GB or 4GiB")
        # A bare K, M or G is binary, as in my.cnf.
        return re.sub(r"([kmgtp])i?$", r"\1iB", value.strip(), flags=re.IGNORECASE)
    return value


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    parts = re.fullmatch(r"\s*(\d{1,7}(?:\.\d+)?)\s*([smhd])\s*", str(value).lower())
    if not parts or not float(parts[1]):
        raise ValueError(f"{value!r} is not a length of time: write it as 90m, 36h or 7d")
    return timedelta(seconds=float(parts[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86_400}[parts[2]])


def parse_time_or_age(text: str) -> datetime:
    """A time, or a length of time before now."""
    with suppress(ValueError, OverflowError):
        return parse_time(datetime.now(UTC) - parse_duration(text))
    return parse_time(text)


def host_and_port(text: str) -> tuple[str, int]:
    """A port alone is on loopback."""
    parts = re.fullmatch(r"\s*(?:(?:\[([\w:.%]+)\]|([\w.-]+)):)?(\d{1,5})\s*", text, re.ASCII)
    if not parts or int(parts[3]) > 65535:
        raise ValueError(f"{text!r} is not an address: write it as 127.0.0.1:8443 or [::]:8443")
    return parts[1] or parts[2] or "127.0.0.1", int(parts[3])


def _address(value: object) -> str:
    host_and_port(str(value))
    return str(value).strip()


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _split(value: object) -> object:
    return [*filter(None, map(str.strip, value.split(",")))] if isinstance(value, str) else value


def _watched_domains(texts: tuple[str, ...]) -> tuple[str, ...]:
    from ctmap.watchlist import watched_domain  # late, since few settings need the suffix list

    return tuple(dict.fromkeys(watched_domain(each) for text in texts for each in text.split()))


Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
Domains = Annotated[Names, AfterValidator(_watched_domains)]
TimeOrNow = Annotated[datetime | None, BeforeValidator(_fixed_time)]
Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
Size = Annotated[ByteSize, BeforeValidator(_size_with_unit)]
Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Address = Annotated[str, BeforeValidator(_address)]
Place = Annotated[str, AfterValidator(os.path.expanduser)]  # it may be on another host
Engine = Annotated[Literal["innodb", "myisam"], BeforeValidator(_lower)]
Load = Annotated[Literal["auto", "sql", "import"], BeforeValidator(_lower)]
OnDuplicate = Annotated[Literal["keep", "overwrite"], BeforeValidator(_lower)]
