"""Disambiguates a possible date by its context: a number can be a quantity, and a month a verb or a name."""

import re

from backscroll.core.text.stop_words import STOP_WORDS

_FIRST_CHAT_YEAR = 2013
"""The year of Telegram's launch. No message is older."""
_DAY_MARKER = re.compile(r"\b(?:on|the|since|before|after|until|from|by|el|del|desde|hasta|со?|до|после) $", re.I)
_MONTH_MARKER = re.compile(r"\b(?:in|during|of|last|early|late|en|de|в|за|начале|конце) $", re.I)
# English verbs, which are capitalized only at the start of a sentence; Spanish and Russian nouns and first names.
_MONTH_HOMOGRAPH = re.compile(r"(?:may|march|(?:^|(?<=[.?!] ))May|(?i:mar|abril|julio|март[ае]?|август[ае]?))\b")
_RUSSIAN_GENITIVE = re.compile(r"\w+[ая]", re.I)
_DATE_END = re.compile(r"[?!.)]|$|,? (?:at|about|a las?|sobre)\b", re.I)
_NEXT_WORD = re.compile(r" ([^\W\d]+)")
_YEAR_NOUN = re.compile(r" ?(?:год[ауе]?|г)\b", re.I)
_NUMERIC_SUFFIX = re.compile(r"[.,:]\d| ?[%$€£₽]")
# English and Spanish plurals, except Spanish verbs in "-mos"; Russian plurals in the cases that follow a number.
_PLURAL_NOUN = re.compile(r"\w+(?<![su])(?<!mo)s|\w{2,}(?:[ое]в|ей|[ая]х)|раз|мс")
_WORDS_AFTER_MODAL = frozenset({"be", "have", "do", "not", "also", "only", "just"})


def is_date_in_context(match: re.Match[str], current_year: int) -> bool:
    """Return whether `match`, with any of the groups day, month, season and year, is a date in its sentence."""
    groups = {name: value for name, value in match.groupdict().items() if value}
    prefix, suffix = match.string[: min(map(match.start, groups))], match.string[match.end() :]
    month = groups.get("month", "")
    if month.isdigit() or {"day", "year"} <= groups.keys():
        return True
    if "year" in groups:
        has_marker = len(groups) > 1 and bool(_DAY_MARKER.search(prefix) or _MONTH_MARKER.search(prefix))
        is_whole_text = match[0] == match.string.rstrip("?!.")
        return has_marker or is_whole_text or _is_year(int(groups["year"]), suffix, current_year)
    if "ordinal" in groups and ("connector" in groups or not _is_modal_verb(match)):
        return True
    return not _is_modal_verb(match) and ("day" not in groups or _is_day_of_month(match, prefix, suffix))


def _is_year(number: int, suffix: str, current_year: int) -> bool:
    """Return whether `number`, followed by the text `suffix`, is a year and not a quantity ("2000 threads")."""
    return bool(_YEAR_NOUN.match(suffix)) or (_FIRST_CHAT_YEAR <= number <= current_year and not _is_quantity(suffix))


def _is_day_of_month(match: re.Match[str], prefix: str, suffix: str) -> bool:
    """Return whether the number beside the month in `match` is its day, and not a version or a quantity."""
    has_marker = bool(_DAY_MARKER.search(prefix))
    if match.start("day") < match.start("month"):
        # "5 de julio" and "5 марта" are dates by their grammar.
        if match["connector"] or _RUSSIAN_GENITIVE.fullmatch(match["month"]):
            return True
    elif not has_marker and (_is_quantity(suffix) or (_MONTH_MARKER.search(prefix) and _get_content_word(suffix))):
        return False
    is_homograph = _MONTH_HOMOGRAPH.match(match.string, match.start("month"))
    return has_marker or bool(_DATE_END.match(suffix)) or not is_homograph


def _is_modal_verb(match: re.Match[str]) -> bool:
    """Return whether the month in `match` is a lower-case "may" before a verb: "logging in may fail"."""
    suffix = match.string[match.end("month") :]
    is_before_verb = _get_content_word(suffix) or _get_next_word(suffix) in _WORDS_AFTER_MODAL
    return match["month"] == "may" and bool(is_before_verb)


def _is_quantity(suffix: str) -> bool:
    """Return whether a number is a quantity, given that `suffix` follows it: a plural noun, a currency or decimals."""
    return bool(_NUMERIC_SUFFIX.match(suffix) or _PLURAL_NOUN.fullmatch(_get_content_word(suffix)))


def _get_content_word(suffix: str) -> str:
    """Return the word that starts `suffix`, case-folded; an empty string if there is none or it is a stop word."""
    word = _get_next_word(suffix)
    return "" if word in STOP_WORDS else word


def _get_next_word(suffix: str) -> str:
    """Return the word that starts `suffix` after a space, case-folded, or an empty string."""
    return match[1].casefold() if (match := _NEXT_WORD.match(suffix)) else ""
