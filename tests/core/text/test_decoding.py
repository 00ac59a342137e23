"""Decoding of user-supplied text files."""

import gzip
import random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from backscroll.core.text.decoding import NotTextError, decode_text

RUSSIAN_TEXT = "Заказ идёт три дня. Возврат в течение месяца."


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1251", "koi8-r"])
@pytest.mark.parametrize("line_count", [1, 500])
def test_cyrillic_is_decoded_with_or_without_a_byte_order_mark(encoding, line_count):
    text = "\n".join([RUSSIAN_TEXT] * line_count)
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("row", ["Locker {0};£{0}.25", "Locker {0},{0} €", "Kiln {0};{0}°C", "It’s plot {0}"])
def test_symbols_in_a_windows_1252_table_are_not_decoded_as_letters(row):
    text = "\r\n".join(map(row.format, range(1, 30)))
    assert decode_text(text.encode("cp1252")) == text


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(exclude_categories=["C"])), st.sampled_from([None, "utf-8", "iso-8859-1", "unknown"]))
@example('<meta charset="windows-1251">Привет', None)
@example('<meta charset="shift_jis">C:\\Users ~', None)
@example("a+AGE-b ~{<:Ky2;S{#,NpJ)l6HK!#~}", None)
@example("x" * 300_000 + "é", None)
def test_utf_8_is_decoded_unchanged_whatever_charset_is_declared(text, charset):
    assert decode_text(text.encode(), charset) == text


def test_a_declared_charset_decodes_text_that_is_too_short_to_detect():
    assert decode_text("Ł5".encode("cp1250"), "windows-1250") == "Ł5"
    assert decode_text("£5".encode("cp1252"), "windows-1252") == "£5"


@pytest.mark.parametrize("charset", [None, "utf-8"])
@pytest.mark.parametrize("data", [gzip.compress(b"text", mtime=0), random.Random(1).randbytes(2_000)], ids=range(2))
def test_binary_data_is_rejected(data, charset):
    with pytest.raises(NotTextError):
        decode_text(data, charset)
