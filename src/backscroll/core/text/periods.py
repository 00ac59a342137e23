"""Parses time periods in English, Spanish or Russian text: "last week", "en marzo de 2021", "вчера"."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo

from dateutil.relativedelta import relativedelta

from backscroll.core.text.date_context import is_date_in_context

Period = tuple[datetime, datetime]
"""The inclusive start and the exclusive end."""

_MONTHS = (
    r"jan(?:uary)?|enero|январ[ьяе]",
    r"feb(?:ruary)?|febrero|феврал[ьяе]",
    r"mar(?:ch)?|marzo|март[ае]?",
    r"apr(?:il)?|abril|апрел[ьяе]",
    r"may|mayo|ма[йяе]",
    r"june?|junio|июн[ьяе]",
    r"july?|julio|июл[ьяе]",
    r"aug(?:ust)?|agosto|август[ае]?",
    r"sept?(?:ember)?|sep?tiembre|сентябр[ьяе]",
    r"oct(?:ober)?|octubre|октябр[ьяе]",
    r"nov(?:ember)?|noviembre|ноябр[ьяе]",
    r"dec(?:ember)?|diciembre|декабр[ьяе]",
)
_SEASONS = (
    r"winter|invierno|зим\w+",
    r"spring|primavera|весн\w+",
    r"summer|verano|лет[оа]м?",
    r"autumn|fall|otoño|осен\w+",
)
_WEEKDAYS = (
    r"monday|lunes|понедельник\w?",
    r"tuesday|martes|вторник\w?",
    r"wednesday|mi[eé]rcoles|сред[уы]",
    r"thursday|jueves|четверг\w?",
    r"friday|viernes|пятниц[уы]",
    r"saturday|s[aá]bado|суббот[уы]",
    r"sunday|domingo|воскресень[ея]",
)
_DAYS_AGO = (
    r"today|tonight|this morning|hoy|сегодня",
    r"yesterday|last night|ayer|anoche|вчера",
    r"anteayer|позавчера",
)
_UNITS = {
    "hours": r"h|hours?|horas?|ч|час(?:а|ов)?",
    "days": r"d|days?|d[ií]as?|д|день|дн(?:я|ей)|сутки",
    "weeks": r"w|weeks?|semanas?|недел[ьяиюе]",
    "months": r"months?|mes(?:es)?|месяц(?:а|е|ев)?",
    "years": r"years?|años?|год[ау]?|лет",
}
_COUNTS = (r"an?|one|una?|один|одну", r"two|a couple of|dos|дв[ае]|пару", r"three|a few|tres|три|несколько")

_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\b\.?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_OF_YEAR = rf",?\s*(?:of |del? )?{_YEAR}"
_DAY = r"(?P<day>[0-3]?\d)(?P<ordinal>st|nd|rd|th|-?го)?"
_UNIT = rf"(?P<unit>{'|'.join(_UNITS.values())})"
_COUNT = rf"(?P<count>\d{{1,3}} ?|(?:{'|'.join(_COUNTS)}) )?"
_PREPOSITION = r"(?:^(?=\w+$)|(?:in|during|since|before|last|early|late|en|desde|antes de|в|за|с|до|начале|конце) )"
_SINCE = re.compile(r"\b(?:since|after|desde(?: el)?|después del?|с|со|после) $", re.IGNORECASE)
_BEFORE = re.compile(r"\b(?:before|until|antes del?|hasta(?: el)?|до) $", re.IGNORECASE)

MatchGroups = dict[str, str]


def parse_period(text: str, now: datetime, time_zone: tzinfo, latest: datetime | None = None) -> Period | None:
    """Return the period that `text` mentions, or None.

    A date without a year resolves to its last occurrence up to `latest` (the end of the chat), or else `now`.
    """
    text, now = " ".join(text.split()), now.astimezone(time_zone)
    latest = min(now, latest.astimezone(time_zone)) if latest else now
    for pattern, parse in _PERIOD_PARSERS:
        for match in pattern.finditer(text):
            if parse is _parse_date and not is_date_in_context(match, now.year):
                continue
            groups = {name: value.strip() for name, value in match.groupdict().items() if value}
            try:
                start, end = parse(groups, latest if parse is _parse_date else now)
            except ValueError, OverflowError:
                continue
            prefix = text[: min(match.start(name) for name in groups)]
            if _SINCE.search(prefix):
                return start, max(now, end)
            return (datetime.fromtimestamp(0, time_zone), start) if _BEFORE.search(prefix) else (start, end)
    return None


def is_month(word: str) -> bool:
    """Return whether the lower-case `word` is a month's name or abbreviation."""
    return bool(re.fullmatch(_MONTH, word))


def _find_pattern_index(patterns: tuple[str, ...], word: str) -> int:
    """Return the index of the first of `patterns` that fully matches `word`."""
    return next(index for index, pattern in enumerate(patterns) if re.fullmatch(pattern, word, re.IGNORECASE))


def _truncate_to_day(timestamp: datetime) -> datetime:
    """Return the start of the day that contains `timestamp`."""
    return timestamp.replace(hour=0, minute=0, second=0, microsecond=0)


def _parse_date(groups: MatchGroups, latest: datetime) -> Period:
    """Return the matched day, month, season or year. Without a year, use its last occurrence up to `latest`."""
    if "season" in groups:
        month, length = 3 * _find_pattern_index(_SEASONS, groups["season"]), relativedelta(months=3)
    elif name := groups.get("month"):
        month = int(name) if name.isdigit() else _find_pattern_index(_MONTHS, name) + 1
        length = relativedelta(days=1) if "day" in groups else relativedelta(months=1)
    else:
        month, length = 1, relativedelta(years=1)
    year = int(groups.get("year", latest.year))
    # Winter starts in the year before.
    year, month = (year - 1, 12) if month == 0 and "season" in groups else (year, month)
    start = datetime(year, month, int(groups.get("day", 1)), tzinfo=latest.tzinfo)
    if "year" not in groups and start > latest:
        start -= relativedelta(years=1)
    return start, start + length


def _parse_unit(groups: MatchGroups) -> tuple[str, relativedelta]:
    """Return the name of the matched time unit, and the duration of one such unit."""
    name = list(_UNITS)[_find_pattern_index(tuple(_UNITS.values()), groups["unit"])]
    return name, relativedelta(**{name: 1})  # type: ignore[arg-type]


def _parse_count(groups: MatchGroups) -> int:
    """Return the matched count, given in digits or words; 1 if there is none."""
    count = groups.get("count", "1")
    return int(count) if count.isdigit() else _find_pattern_index(_COUNTS, count) + 1


def _parse_current_period(groups: MatchGroups, now: datetime) -> Period:
    """Return the calendar unit that contains `now`: "this week"."""
    name, step = _parse_unit(groups)
    today = _truncate_to_day(now)
    start = {
        "hours": now.replace(minute=0, second=0, microsecond=0),
        "days": today,
        "weeks": today - timedelta(days=now.weekday()),
        "months": today.replace(day=1),
        "years": today.replace(month=1, day=1),
    }[name]
    return start, start + step


def _parse_previous_period(groups: MatchGroups, now: datetime) -> Period:
    """Return the calendar unit before the one that contains `now`: "last week"."""
    start, _ = _parse_current_period(groups, now)
    return start - _parse_unit(groups)[1], start


def _parse_period_ago(groups: MatchGroups, now: datetime) -> Period:
    """Return the calendar unit that lies the matched count of units before `now`: "2 weeks ago"."""
    return _parse_current_period(groups, now - _parse_unit(groups)[1] * _parse_count(groups))


def _parse_trailing_period(groups: MatchGroups, now: datetime) -> Period:
    """Return the period of the matched length that ends at `now`: "the last 3 days"."""
    return now - _parse_unit(groups)[1] * _parse_count(groups), now


def _parse_named_day(groups: MatchGroups, now: datetime) -> Period:
    """Return the most recent day with the matched name: "yesterday", "on Monday"."""
    if "weekday" in groups:
        days = (now.weekday() - _find_pattern_index(_WEEKDAYS, groups["weekday"])) % 7
    else:
        days = _find_pattern_index(_DAYS_AGO, groups["named"])
    start = _truncate_to_day(now) - timedelta(days=days)
    return start, start + timedelta(days=1)


# The most specific patterns come first. A bare "may" or "2020" is a date only after a preposition such as "in".
_PERIOD_PATTERNS: list[tuple[str, Callable[[MatchGroups, datetime], Period]]] = [
    (rf"{_YEAR}-(?P<month>[01]\d)(?:-(?P<day>[0-3]\d))?", _parse_date),
    (rf"(?P<day>[0-3]?\d)\.(?P<month>[01]?\d)\.{_YEAR}", _parse_date),
    (rf"(?<![.,]){_DAY} (?P<connector>of |de )?{_MONTH}(?:{_OF_YEAR})?", _parse_date),
    (rf"{_MONTH} {_DAY}\b(?:{_OF_YEAR})?", _parse_date),
    (rf"{_MONTH}{_OF_YEAR}", _parse_date),
    (rf"(?P<season>{'|'.join(_SEASONS)}){_OF_YEAR}", _parse_date),
    (rf"{_PREPOSITION}{_MONTH}", _parse_date),
    (rf"(?:{_PREPOSITION}|(?=\d+ год)){_YEAR}", _parse_date),
    (rf"{_COUNT}{_UNIT} (?:ago|назад)", _parse_period_ago),
    (rf"hace {_COUNT}{_UNIT}", _parse_period_ago),
    (rf"(?:past|the last|last(?= \d| two| three)|[uú]ltim[oa]s?|последн\w+) {_COUNT}{_UNIT}", _parse_trailing_period),
    (rf"(?P<lead>last|previous|прошл\w+) {_UNIT}", _parse_previous_period),
    (rf"{_UNIT} pasad[oa]", _parse_previous_period),
    (rf"(?P<lead>this|est[ea]|это[йм]|эту|этот) {_UNIT}", _parse_current_period),
    (rf"(?P<named>{'|'.join(_DAYS_AGO)})", _parse_named_day),
    (rf"(?:^(?=\w+$)|(?:on|last|since|el|во?|со?|прошл\w+) )(?P<weekday>{'|'.join(_WEEKDAYS)})", _parse_named_day),
    (rf"^(?:за )?{_COUNT}{_UNIT}$", _parse_trailing_period),
]
_PERIOD_PARSERS = [(re.compile(rf"\b(?:{pattern})(?!\w)", re.IGNORECASE), parse) for pattern, parse in _PERIOD_PATTERNS]
