"""The follow-up commands that `backscroll memory add` prints."""

import json

from typer.testing import CliRunner

from backscroll.cli.app import app
from backscroll.core.errors import BackscrollError


def test_the_printed_hints_undo_replace_and_remove_an_expiry(database_url):
    def run_memory_command(*arguments):
        result = CliRunner().invoke(app, ["memory", *arguments], env={"DATABASE_URL": database_url})
        return str(result.exception) if isinstance(result.exception, BackscrollError) else result.stdout

    def run_hint(output):
        return run_memory_command(*output.partition("backscroll memory ")[2].split())

    user_option = ("--person", "78")
    run_memory_command("add", "I live in Quito", *user_option)
    added = run_memory_command("add", "I moved to Lima", *user_option)
    assert "Instead of: I live in Quito" in added
    assert run_hint(added) == "Restored: I live in Quito\n"
    assert run_hint(added).startswith("No fact with id")
    added = run_memory_command("add", "The hall is closed for 3d", *user_option)
    assert run_hint(added) == "No expiry: The hall is closed\n"
    run_memory_command("add", "Spammers are muted for 7 days", *user_option)
    run_memory_command("add", "Trolls are muted for 24h", "--permanent", *user_option)
    facts = json.loads(run_memory_command("list", "--json", *user_option))
    assert {fact["text"]: fact["expires_at"] for fact in facts} == dict.fromkeys(
        ["I live in Quito", "The hall is closed", "Spammers are muted for 7 days", "Trolls are muted for 24h"]
    )
    added = run_memory_command("add", "The hall is not closed", *user_option)
    assert run_hint(added) == "Replaced: The hall is closed\n"
    assert run_memory_command("keep", "9" * 30, *user_option).startswith("No fact has id")
    assert "not the ids of two facts" in run_memory_command("replace", "1", "1", *user_option)
