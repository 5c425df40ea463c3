"""A certificate's NotAfter, as Unix seconds."""

import re
from datetime import date
from functools import cache

from ctmap.der import Unreadable

UTC_TIME, GENERALIZED_TIME = 0x17, 0x18
FIRST_SECOND, LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 to 9999

_CLOCK = rb"(\d\d)(\d\d)(?:(\d\d)(?:[.,]\d+)?)?(?:Z|([+-])(\d\d)(\d\d))?"
_FORMS = {
    UTC_TIME: re.compile(rb"(\d{6})" + _CLOCK),
    GENERALIZED_TIME: re.compile(rb"(\d{8})" + _CLOCK),
}
_INVALID = "no valid NotAfter"


def read_time(tag: int, text: bytes) -> int:
    form = _FORMS.get(tag)
    match = form.fullmatch(text) if form else None
    if not match:
        raise Unreadable(_INVALID)
    day, hour, minute, second, sign, zone_hour, zone_minute = match.groups(b"00")
    if hour > b"23" or minute > b"59" or second > b"60":
        raise Unreadable(_INVALID)
    seconds = _midnight(day) + int(hour) * 3600 + int(minute) * 60
    seconds += 59 if second == b"60" else int(second)
    if sign == b"00":
        return seconds
    if zone_hour > b"23" or zone_minute > b"59":
        raise Unreadable(_INVALID)
    offset = int(zone_hour) * 3600 + int(zone_minute) * 60
    seconds += offset if sign == b"-" else -offset
    return min(max(seconds, FIRST_SECOND), LAST_SECOND)


@cache
def _midnight(day: bytes) -> int:
    year = int(day[:-4])
    if len(day) == 6:
        year += 1900 if year >= 50 else 2000
    try:
        return (date(year, int(day[-4:-2]), int(day[-2:])) - date(1970, 1, 1)).days * 86_400
    except ValueError:
        raise Unreadable(_INVALID) from None
