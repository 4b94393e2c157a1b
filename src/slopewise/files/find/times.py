"""Dates and durations written as text."""

import datetime as dt
import re
from functools import cache

# English, then where they differ German, French, Spanish, Italian, Portuguese and Dutch.
_MONTHS = [
    "jan(?:uary?|v|vier)?|jän(?:ner)?|ene(?:ro)?|gen(?:naio)?",
    "feb(?:r|ruary?|rero|braio)?|f[eé]v(?:r|rier)?",
    "mar(?:ch|s|zo)?|märz?|mrz|mrt",
    "apr(?:ile?)?|avr(?:il)?|abr(?:il)?",
    "mayo?|maio?|mag(?:gio)?|mei",
    "jun(?:e|io?)?|juin|giu(?:gno)?",
    "jul(?:y|io?)?|juil(?:l|let)?|lug(?:lio)?",
    "aug(?:ust)?|août|ago(?:sto)?",
    "sep(?:t|tember|tembre|tiembre)?|set(?:tembre)?",
    "o[ck]t(?:ober|obre|ubre)?|ott(?:obre)?|out",
    "nov(?:ember|i?embre)?",
    "d[eé][cz](?:ember|embre)?|dic(?:i?embre)?",
]
_MONTH = f"(?:{'|'.join(_MONTHS)})"
_ZONES = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2, "JST": 9}
_ZONES |= {"CST": -6, "BST": 1, "Z": 0, "UTC": 0, "GMT": 0}
_CLOCK = r"(\d{1,9}):([0-5]\d)(?::([0-5]\d))?(?:(?:[.,]|:(?=\d{3}))(\d+))?(?: ?([ap])\.?m\.?)?"
_TIME = rf"(?:(?:,? +|T)(?P<clock>{_CLOCK}) ?(?P<named>{'|'.join(_ZONES)})?(?P<zone>[-+]\d\d(?::?\d\d)?)?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_DAYS = (
    r"(?P<y>\d{4})(?P<mark>[-/.]|\. )(?P<m>\d\d?)(?P=mark)(?P<d>\d\d?)\.?",
    rf"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)(?P=mark) ?{_YEAR}",
    rf"(?P<d>\d\d?)(?:\.|st|nd|rd|th)?[- /]?(?P<m>{_MONTH})\.?,?[- /]?{_YEAR}",
    rf"(?P<m>{_MONTH})\.? (?P<d>\d\d?)(?:st|nd|rd|th)?,? {_YEAR}",
    rf"(?P<m>{_MONTH})\.?[- ](?P<y>\d{{4}})",
    r"(?P<y>(?:19|20)\d\d)-(?P<m>0[1-9]|1[0-2])",
    r"(?P<m>0[1-9]|1[0-2])/(?P<y>(?:19|20)\d\d)",
    r"(?P<y>\d{4})[年년] ?(?P<m>\d\d?)[月월] ?(?P<d>\d\d?)[日일]",
)
_CTIME = rf"(?P<m>{_MONTH}) +(?P<d>\d\d?){_TIME} (?P<y>\d{{4}})"
_MAY_BE_DATE = re.compile(r"\d[-/.]\d+[-/.]|\d\. \d|\d{4}|[^\W\d]{3}.*\d\d")
_SPELT_DURATION = re.compile(r"(?=\d+ ?[hm]\D*\d)(?:(\d{1,5}) ?h ?)?(?:(\d{1,5}) ?m(?:in)? ?)(?:(\d\d?(?:\.\d+)?) ?s)?")
_DURATION = re.compile(rf"(?P<minus>-)?(?:(?P<days>\d{{1,5}}) days?,? )?(?P<clock>{_CLOCK})", re.IGNORECASE)
_ISO_DURATION = re.compile(r"^(-?)PT(\d+)H(\d\d)M([\d.]+)S$")  # how ods stores 24 hours or more
_CLOCK_PARTS = re.compile(_CLOCK, re.IGNORECASE)
_LAST_YEAR_OF_THIS_CENTURY = 69  # as Polars reads two-digit years


@cache
def _dates() -> list[re.Pattern[str]]:
    """Compiled on demand, since that takes longer than reading a small file."""
    return [re.compile(_WEEKDAY + form, re.IGNORECASE) for form in (*(day + _TIME for day in _DAYS), _CTIME)]


def to_date(text: str, order: str) -> dt.datetime | None:
    """The moment that `text` names, in UTC if it has a zone. `order` is "dmy", "mdy" or "ymd"."""
    if not _MAY_BE_DATE.search(text):
        return None
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _dates())), None)
    if match is None:
        return None
    part = match.groupdict()
    day, month = part.get("d", "1"), part.get("m", "")
    if "first" in part and order == "ymd":
        part["y"], month, day = part["first"].zfill(2), part["second"], part["y"]
    elif "first" in part:
        day, month = (part["first"], part["second"]) if order == "dmy" else (part["second"], part["first"])
    year = int(part["y"])
    if len(part["y"]) == 2:
        year += 2000 if year <= _LAST_YEAR_OF_THIS_CENTURY else 1900
    try:
        moment = dt.datetime(year, _month(month), int(day))
        if part["clock"]:
            moment += _clock(part["clock"], minutes_first=False)
            moment -= dt.timedelta(hours=_ZONES.get((part["named"] or "").upper(), 0))
        if zone := (part["zone"] or "").replace(":", ""):
            moment -= dt.timedelta(hours=int(zone[:3]), minutes=int(zone[0] + (zone[3:] or "0")))
    except (ValueError, OverflowError):
        return None
    return moment


def _month(text: str) -> int:
    if text.isdigit():
        return int(text)
    return next(number for number, names in enumerate(_MONTHS, 1) if re.fullmatch(names, text, re.IGNORECASE))


def to_duration(text: str, minutes_first: bool = False) -> dt.timedelta | None:
    """`25:10:00` or a time of day. `1:30` is hours and minutes, as in a spreadsheet, unless `minutes_first`."""
    if spelt := _SPELT_DURATION.fullmatch(text):
        hours, minutes, seconds = (float(number or 0) for number in spelt.groups())
        return dt.timedelta(hours=hours, minutes=minutes, seconds=seconds)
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
