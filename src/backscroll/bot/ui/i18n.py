"""Translates user-facing strings with the Fluent files in locales/."""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cache
from importlib.resources import files

from babel.dates import format_date
from fluent.runtime import FluentBundle, FluentResource

LANGUAGES = {"en": "English", "es": "Español", "ru": "Русский"}


@dataclass(frozen=True, slots=True)
class Translator:
    """Formats Fluent messages and dates for one language and time zone."""

    language: str = "en"
    time_zone: tzinfo = UTC

    def __call__(self, key: str, /, **values: str | int) -> str:
        """Return the Fluent message `key`, formatted with `values`."""
        bundle = _load_bundle(self.language)
        pattern = bundle.get_message(key).value
        assert pattern is not None
        text, errors = bundle.format_pattern(pattern, values)
        if errors:
            raise errors[0]
        return str(text)

    def format_date(self, timestamp: datetime) -> str:
        """Return the localized date of `timestamp` in this time zone."""
        return format_date(timestamp.astimezone(self.time_zone), locale=self.language)

    def format_date_range(self, first: datetime, last: datetime) -> str:
        """Return the localized range from `first` to `last`, or one date if both are on the same day."""
        return " – ".join(dict.fromkeys([self.format_date(first), self.format_date(last)]))


def select_language(*language_codes: str | None) -> str:
    """Return the first supported language among `language_codes`, or "en"."""
    languages = (code.partition("-")[0].lower() for code in language_codes if code)
    return next((language for language in languages if language in LANGUAGES), "en")


@cache
def _load_bundle(language: str) -> FluentBundle:
    """Return the cached Fluent bundle for `language`."""
    # Isolation marks would end up inside commands that people copy.
    bundle = FluentBundle([language], use_isolating=False)
    bundle.add_resource(FluentResource(read_locale_source(language)))
    return bundle


def read_locale_source(language: str) -> str:
    """Return the concatenated Fluent files of `language`, such as en.ftl and en.memory.ftl."""
    locales = (files("backscroll.bot") / "locales").iterdir()
    return "\n".join(file.read_text("utf-8") for file in locales if file.name.startswith(f"{language}."))
