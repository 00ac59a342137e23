"""Parses the compact suffix that sets a fact's lifetime: `for 30d`, `por 2w`, `на 30д`."""

from datetime import timedelta

import regex

MAX_LIFETIME = timedelta(days=3650)
_UNITS = {
    **dict.fromkeys(["min", "мин"], timedelta(minutes=1)),
    **dict.fromkeys(["h", "ч"], timedelta(hours=1)),
    **dict.fromkeys(["d", "д", "дн"], timedelta(days=1)),
    **dict.fromkeys(["w", "sem", "нед"], timedelta(weeks=1)),
    **dict.fromkeys(["mo", "мес"], timedelta(days=30)),
    "y": timedelta(days=365),
}
# Units are case-sensitive, because "for 3D" is no duration.
_SUFFIX = regex.compile(
    rf"(?<=\S\s+)(?i:for|por|durante|на)\s(?P<count>[1-9][0-9]{{0,5}})(?P<unit>{'|'.join(_UNITS)})\Z"
)


def split_expiry(text: str) -> tuple[str, str, timedelta | None]:
    """Return the text before the expiry suffix, the suffix and its lifetime; without one, `text`, "" and None.

    A duration in words ("muted for 7 days") or before punctuation ("muted for 24h.") is part of the text.
    """
    if not (match := _SUFFIX.search(text)):
        return text, "", None
    lifetime = min(_UNITS[match["unit"]] * int(match["count"]), MAX_LIFETIME)
    return text[: match.start()].rstrip(), match[0], lifetime
