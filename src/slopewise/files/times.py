"""Dates and durations written as text."""

import datetime as dt
import re

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_CLOCK = r"(\d{1,9}):([0-5]\d)(?::([0-5]\d))?(?:[.,](\d+))?(?: ?([ap])\.?m\.?)?"
_TIME = rf"(?:(?:,? +|T)(?P<clock>{_CLOCK}) ?(?:Z|UTC|GMT)?(?P<zone>[-+]\d\d(?::?\d\d)?)?)?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_DATES = [
    re.compile(day + _TIME, re.IGNORECASE)
    for day in (
        r"(?P<y>\d{4})(?P<mark>[-/.])(?P<m>\d\d?)(?P=mark)(?P<d>\d\d?)",
        rf"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)(?P=mark) ?{_YEAR}",
        rf"(?P<d>\d\d?)\.?[- /]?(?P<m>{_MONTH})\.?,?[- /]?{_YEAR}",
        rf"(?P<m>{_MONTH})\.? (?P<d>\d\d?),? {_YEAR}",
        rf"(?P<m>{_MONTH})\.?[- ](?P<y>\d{{4}})",
        r"(?P<y>(?:19|20)\d\d)-(?P<m>0[1-9]|1[0-2])",
    )
]
_DURATION = re.compile(rf"(?P<minus>-)?(?:(?P<days>\d{{1,5}}) days?,? )?(?P<clock>{_CLOCK})", re.IGNORECASE)
_ISO_DURATION = re.compile(r"^(-?)PT(\d+)H(\d\d)M([\d.]+)S$")  # how ods stores 24 hours or more
_CLOCK_PARTS = re.compile(_CLOCK, re.IGNORECASE)
_LAST_YEAR_OF_THIS_CENTURY = 68  # the POSIX rule for two-digit years


def to_date(text: str, order: str) -> dt.datetime | None:
    """The moment that `text` names, in UTC if it has a zone. `order` is "dmy" or "mdy"."""
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)
    if match is None:
        return None
    part = match.groupdict()
    day, month = part.get("d", "1"), part.get("m", "")
    if "first" in part:
        day, month = (part["first"], part["second"]) if order == "dmy" else (part["second"], part["first"])
    year = int(part["y"])
    if len(part["y"]) == 2:
        year += 2000 if year <= _LAST_YEAR_OF_THIS_CENTURY else 1900
    try:
        moment = dt.datetime(year, int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1, int(day))
        if part["clock"]:
            moment += _clock(part["clock"], minutes_first=False)
        if zone := (part["zone"] or "").replace(":", ""):
            moment -= dt.timedelta(hours=int(zone[:3]), minutes=int(zone[0] + (zone[3:] or "0")))
    except (ValueError, OverflowError):
        return None
    return moment


def to_duration(text: str, minutes_first: bool = False) -> dt.timedelta | None:
    """`25:10:00` or a time of day. `1:30` is hours and minutes, as in a spreadsheet, unless `minutes_first`."""
    match = _DURATION.fullmatch(_ISO_DURATION.sub(r"\1\2:\3:\4", text))
    if match is None:
        return None
    length = dt.timedelta(days=int(match["days"] or 0)) + _clock(match["clock"], minutes_first)
    if match["minus"] and match["days"]:  # Python and pandas put the sign on the days alone
        return length - 2 * dt.timedelta(days=int(match["days"]))
    return -length if match["minus"] else length


def _clock(text: str, minutes_first: bool) -> dt.timedelta:
    match = _CLOCK_PARTS.fullmatch(text)
    assert match is not None
    hours, minutes, seconds, fraction, half = match.groups()
    if seconds is None and not half and (minutes_first or fraction):
        hours, minutes, seconds = "0", hours, minutes
    return dt.timedelta(
        hours=int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours),
        minutes=int(minutes),
        seconds=int(seconds or 0),
        microseconds=int((fraction or "").ljust(6, "0")[:6]),
    )
