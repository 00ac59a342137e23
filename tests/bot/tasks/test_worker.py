"""A failing task is dead-lettered. This is also the positive control of the log check in conftest.py."""

import pytest

from tests.bot.process import find_error_lines


@pytest.fixture
def bot(shared_bot, openai):
    """Return the shared bot."""
    return shared_bot


def test_a_task_with_an_unexpected_error_is_dead_lettered_logged_and_reported(bot, group, ben):
    log_offset = len(bot.log)
    bot.run_sql("ALTER TABLE exchanges ADD CONSTRAINT rejecting CHECK (false) NOT VALID")
    try:
        replies = bot.collect_replies(group, ben, "/ask Who repairs bicycles?")
    finally:
        bot.run_sql("ALTER TABLE exchanges DROP CONSTRAINT rejecting")
    (error_line,) = find_error_lines(bot.log[log_offset:])
    assert f"of chat {group.id} is dead-lettered" in error_line and "bicycles" not in error_line
    assert "went wrong" in replies[-1].text
