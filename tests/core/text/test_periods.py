"""Parsing of dates and periods from natural language."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backscroll.core.text.periods import parse_period

WEDNESDAY = datetime(2026, 6, 17, 15, tzinfo=UTC)


@pytest.mark.parametrize(
    ("texts", "start", "end"),
    [
        (["what broke last week?", "la semana pasada", "на прошлой неделе", "a week ago"], "2026-06-08", "2026-06-15"),
        (["in March 2021", "en marzo de 2021", "в марте 2021 года", "2021-03"], "2021-03-01", "2021-04-01"),
        (
            ["on 5 May, 2021", "May 5th 2021", "el 5 de mayo de 2021", "5 мая 2021", "05.05.2021"],
            "2021-05-05",
            "2021-05-06",
        ),
        (["in 2022", "2022", "в 2022 году"], "2022-01-01", "2023-01-01"),
        (["in October", "en octubre", "в октябре"], "2025-10-01", "2025-11-01"),
        (["Yesterday?", "ayer", "вчера", "on Tuesday"], "2026-06-16", "2026-06-17"),
        (["summer 2021", "летом 2021"], "2021-06-01", "2021-09-01"),
        (["this month", "este mes", "в этом месяце"], "2026-06-01", "2026-07-01"),
        (["3d", "3 days", "the last 3 days", "últimos 3 días", "за последние три дня"], "2026-06-14", "2026-06-17"),
        (["week", "за неделю", "in the past week"], "2026-06-10", "2026-06-17"),
        (["since 2024", "desde 2024", "с 2024"], "2024-01-01", "2026-06-17"),
        (["before March 2021"], "1970-01-01", "2021-03-01"),
    ],
)
def test_periods_are_parsed_in_three_languages(texts, start, end):
    for text in texts:
        period = parse_period(text, WEDNESDAY, UTC)
        assert period, text
        assert [f"{timestamp:%Y-%m-%d}" for timestamp in period] == [start, end], text


@pytest.mark.parametrize(
    "text", ["may I ask?", "2000 users", "it takes 3 days to ship", "что Август сказал", "2021-13"]
)
def test_numbers_and_names_are_not_dates(text):
    assert parse_period(text, WEDNESDAY, UTC) is None


@pytest.mark.parametrize(
    "text",
    [
        "Python 3 may break this?",
        "Python 3 may not work",
        "anything after 3 may fail",
        "the 2nd may be broken",
        "logging in may fail",
        "May 3 people share a ticket?",
        "may 2000 users connect at once?",
        "do all 4 march together?",
        "does it deadlock in 2000 threads?",
        "does it deadlock in 2024 threads?",
        "it fits in 2048 MB",
        "can it fall 2000 feet?",
        "¿se bloquea en 2000 hilos?",
        "lo dejan en 2020 euros",
        "en la sala 3 Julio dejó las llaves",
        "¿pagó Julio 20 euros?",
        "зависает в 2000 потоков?",
        "ошибка в 2020 файлах",
        "продают за 2000?",
        "купил за 2020 ₽",
        "Марта 3 раза спрашивала",
        "в комнате 3 Август оставил ключи",
        "я должен Марте 2000 рублей",
    ],
)
def test_versions_quantities_and_month_homographs_are_not_dates(text):
    assert parse_period(text, WEDNESDAY, UTC) is None


@pytest.mark.parametrize(
    ("text", "expected_start", "expected_day_count"),
    [
        ("what happened 3 may?", "2026-05-03", 1),
        ("on 3 May somebody posted a map", "2026-05-03", 1),
        ("notes of the May 3 meeting", "2026-05-03", 1),
        ("the 3rd of may meeting", "2026-05-03", 1),
        ("who was away between May 11 and the fair?", "2026-05-11", 1),
        ("June 3 meeting notes", "2026-06-03", 1),
        ("October 3 meeting notes", "2025-10-03", 1),
        ("¿qué dijo Ana el 3 de julio del viaje?", "2025-07-03", 1),
        ("что 3 марта писали про насос?", "2026-03-03", 1),
        ("in May 3 people left", "2026-05-01", 31),
        ("what did we decide in may about the roof?", "2026-05-01", 31),
        ("en mayo 3 personas se fueron", "2026-05-01", 31),
        ("в мае 3 человека ушли", "2026-05-01", 31),
        ("in March 2021 users complained", "2021-03-01", 31),
        ("Python 3 may break what we wrote in 2022", "2022-01-01", 365),
        ("what in 2022 was the fee?", "2022-01-01", 365),
        ("en 2022 hablamos del techo", "2022-01-01", 365),
        ("что в 2022 обсуждали?", "2022-01-01", 365),
        ("что было в 2010 году?", "2010-01-01", 365),
        ("in 2010", "2010-01-01", 365),
    ],
)
def test_a_date_is_recognized_inside_a_sentence(text, expected_start, expected_day_count):
    start, end = parse_period(text, WEDNESDAY, UTC)
    assert (f"{start:%Y-%m-%d}", (end - start).days) == (expected_start, expected_day_count)


def test_a_day_starts_at_local_midnight():
    assert parse_period("today", WEDNESDAY, ZoneInfo("Asia/Tokyo"))[0] == WEDNESDAY


def test_date_without_a_year_resolves_within_the_chats_history():
    assert parse_period("on May 3", WEDNESDAY, UTC, latest=datetime(2021, 5, 14, tzinfo=UTC))[0].year == 2021


@given(
    st.lists(
        st.sampled_from(
            [
                "in",
                "last",
                "31",
                "00",
                "999",
                "years",
                "ago",
                "feb",
                "may",
                "3rd",
                "FRİDAY",
                "2021",
                "2021-00",
                "since",
                "до",
                "hace",
                "a",
                "h",
                "winter",
                "-",
                ".",
            ]
        )
    )
)
def test_any_text_parses_to_an_ordered_period_or_none(parts):
    period = parse_period(" ".join(parts), WEDNESDAY, UTC)
    assert period is None or period[0] <= period[1]
