import re

import pytest

from backscroll.bot.ui.i18n import LANGUAGES, Translator, read_locale_source
from backscroll.core.errors import ExportErrorCode
from backscroll.ingestion.documents.sections import DocumentErrorCode


def get_variables_by_key(language):
    """Return the variable names of each Fluent message of `language`, by key."""
    source = read_locale_source(language)
    entries = re.findall(r"^([\w-]+) =(.*(?:\n .*)*)", source, re.MULTILINE)
    return {key: set(re.findall(r"\$(\w+)", text)) for key, text in entries}


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_language_has_every_message_with_the_same_variables(language):
    assert get_variables_by_key(language) == get_variables_by_key("en")
    for key, variables in get_variables_by_key(language).items():
        for number in (0, 1, 3, 21, 1_000_000):
            assert 0 < len(Translator(language)(key, **dict.fromkeys(variables, number))) < 400


@pytest.mark.parametrize(("count", "expected"), [(21, "21 сообщение"), (3, "3 сообщения"), (11, "11 сообщений")])
def test_counts_use_the_correct_plural_form(count, expected):
    assert Translator("ru")("erase-yes", count=count) == f"Стереть {expected}"


def test_a_title_is_interpolated_literally():
    assert "{ $count } <b>" in Translator()("erased", group="{ $count } <b>")


def test_every_document_and_export_error_code_has_a_translation_without_text_variables():
    keys = [
        *(f"unreadable-{error_code}" for error_code in DocumentErrorCode),
        *(f"export-{error_code}" for error_code in ExportErrorCode),
    ]
    assert {variable for key in keys for variable in get_variables_by_key("ru")[key]} == {"number"}
