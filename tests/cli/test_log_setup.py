"""Log formatting and redaction."""

import json
import logging

import pytest

from backscroll.cli.log_setup import configure_logging
from backscroll.core.settings import Settings

TOKEN = "4242:a-token-of-a-bot"


@pytest.fixture
def start_logging(capsys, monkeypatch):
    """Yield a function that starts logging in a format and returns a reader of the logged lines."""
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.getLogger("backscroll"), "level", logging.NOTSET)

    def start_capture(log_format):
        configure_logging(Settings(bot_token=TOKEN, log_format=log_format))
        return lambda: capsys.readouterr().err.splitlines()

    yield start_capture
    logging.captureWarnings(False)


def test_an_event_is_one_line_without_the_token(start_logging):
    read_lines = start_logging("text")
    logging.getLogger("backscroll.bot").info("Called %s", f"/bot{TOKEN}/getMe\nERROR forged")
    (line,) = read_lines()
    assert line.endswith(" INFO Called /bot[secret]/getMe ERROR forged")


def test_exceptions_and_library_logs_do_not_leak_message_text(start_logging):
    read_lines = start_logging("json")
    try:
        raise ValueError("The oven is booked")
    except ValueError:
        logging.getLogger("asyncio").exception("Failed for %s\nfuture: the oven", "The oven is booked")
    (line,) = read_lines()
    assert "oven" not in line
    assert "ValueError at test_log_setup.py:" in json.loads(line)["message"]
