"""The CLI, run as a subprocess."""

import json
import os
import subprocess
import sys

import pytest

from tests.chat_builders import make_export, make_export_record, write_export
from tests.fakes.cohere import FakeCohere
from tests.fakes.openai import FakeOpenAI

RECORDS = [
    make_export_record(1, "Ana", "How do I keep slugs off my lettuce?"),
    make_export_record(2, "Ben", "Copper tape around the bed \x1b[2J", reply_to_message_id=1),
    make_export_record(3, "Eva", "Thanks!"),
    {"id": 4, "type": "service", "action": "pin_message", "message_id": 2},
]


def run_cli(*arguments, stdin_text="", **environment):
    """Run the CLI in a subprocess with the extra `environment`; return the CompletedProcess."""
    command = [sys.executable, "-m", "backscroll", *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | environment, input=stdin_text, capture_output=True, text=True, timeout=600
    )


def assert_one_line_error(result, expected_error):
    """Assert that the command failed, without a traceback, and that stderr ends with `expected_error`."""
    assert result.returncode != 0
    assert expected_error in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


@pytest.fixture(scope="module")
def export_file(tmp_path_factory):
    """Return the path of a JSON export of RECORDS."""
    return write_export(tmp_path_factory.mktemp("export") / "result.json", make_export(RECORDS))


@pytest.fixture(scope="module")
def imported_environment(create_database, export_file):
    """Import `export_file` into a new database and return the environment that selects it."""
    environment = {"DATABASE_URL": create_database()}
    result = run_cli("import", export_file, **environment)
    assert "3 new" in result.stdout, result.stderr
    assert "no text leaves this machine" in result.stderr
    return environment


def test_demo_needs_no_configuration_and_is_isolated_from_real_data(tmp_path):
    result = run_cli("demo", BACKSCROLL_HOME=str(tmp_path), OPENAI_BASE_URL="http://127.0.0.1:9/v1")
    assert "invented" in result.stdout
    assert "[1] Kofi" in result.stdout
    assert "https://t.me/c/1/20" in result.stdout
    assert "language model: none" in result.stderr
    assert run_cli("chats", "--json", BACKSCROLL_HOME=str(tmp_path)).stdout.strip() == "[]"


def test_chats_lists_what_was_imported(imported_environment):
    listed = json.loads(run_cli("chats", "--json", **imported_environment).stdout)
    assert listed == [{"id": -1000000000001, "title": "Gardeners", "messages": 3, "waiting": 0}]


def test_output_is_utf8_whatever_the_locale(database_url, tmp_path):
    path = write_export(tmp_path / "result.json", make_export(RECORDS, name="Сад"))
    result = run_cli("import", path, "--no-wait", DATABASE_URL=database_url, PYTHONIOENCODING="ascii")
    assert result.stdout.startswith("Сад: 3 new")


def test_ask_returns_the_passage_as_json(imported_environment):
    answer = json.loads(
        run_cli(
            "ask", "what stops slugs eating lettuce?", "--json", "--chat", "-1000000000001", **imported_environment
        ).stdout
    )
    assert answer["answer"] is None
    [source] = answer["sources"]
    assert (source["message_ids"], source["link"], source["author"]) == ([2], "https://t.me/c/1/2", "Ben")
    assert (source["date"], source["text"]) == ("2026-03-02T09:02:00+00:00", RECORDS[1]["text"])


def test_search_applies_filters_and_strips_control_characters(imported_environment):
    output = run_cli("search", "slugs", "--from", "ben", "--since", "2026-03", **imported_environment).stdout
    assert output.startswith("[1] Ben, 2026-03-02  https://t.me/c/1/2\n")
    assert "[2]" not in output
    assert "\x1b" not in output


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["ask", "anything?", "--chat", "Bakers"], "No chat is called 'Bakers'"),
        (["search", "slugs", "--since", "whenever"], "is not a date"),
        (["import", "missing.json"], "No such file"),
    ],
)
def test_an_expected_error_is_one_line(imported_environment, arguments, expected_error):
    assert_one_line_error(run_cli(*arguments, **imported_environment), expected_error)


def test_an_unreachable_database_is_one_line_without_its_password(tmp_path):
    result = run_cli("chats", DATABASE_URL=f"postgres://user:hunter2@/db?host={tmp_path}")
    assert_one_line_error(result, "Cannot connect to the database")
    assert "hunter2" not in result.stderr


def test_paid_import_shows_its_estimate_and_sends_nothing_without_confirmation(database_url, export_file):
    with FakeOpenAI() as openai, FakeCohere() as cohere:
        environment = {"DATABASE_URL": database_url, "EMBEDDING_MODEL": "openai:text-embedding-3-small"}
        environment |= openai.environment | cohere.environment
        declined = run_cli("import", export_file, **environment)
        assert_one_line_error(declined, "Nothing was stored or sent")
        assert " tokens" in declined.stderr
        assert not openai.requests
        assert run_cli("chats", "--json", **environment).stdout.strip() == "[]"

        confirmed = run_cli("import", export_file, stdin_text="y\n", **environment)
        assert "every indexed message goes to 127.0.0.1" in confirmed.stderr
        assert RECORDS[0]["text"] in openai.embedded_texts
        assert "Thanks!" not in openai.embedded_texts
