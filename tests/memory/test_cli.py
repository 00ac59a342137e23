"""The `backscroll memory` commands."""

import json

from typer.testing import CliRunner

from backscroll.cli.app import app
from backscroll.core.errors import BackscrollError


def test_operator_adds_lists_traverses_and_forgets_facts(database_url):
    def run_memory_command(*arguments):
        command = ["memory", *arguments, *(["--person", "77"] if arguments else [])]
        result = CliRunner().invoke(app, command, env={"DATABASE_URL": database_url})
        return str(result.exception) if isinstance(result.exception, BackscrollError) else result.stdout

    for fact in ("Ana leads Alpha", "Alpha runs on Zeus"):
        assert run_memory_command("add", fact).startswith("Added")
    added = run_memory_command("add", "Alpha runs on Hermes for 30d")
    assert "Similar, and also kept: Alpha runs on Zeus\n" in added
    assert run_memory_command("forget", "Zeus") == "Forgotten: Alpha runs on Zeus\n"
    assert "    2  --person 77" in run_memory_command()
    latest, _ = json.loads(run_memory_command("list", "--json"))
    assert (latest["source"], latest["confidence"], bool(latest["expires_at"])) == ("manual", 0.99, True)
    path = "Ana (person) --leads--> Alpha (thing)\nAlpha (thing) --runs_on--> Hermes (thing)\n"
    assert (
        run_memory_command("graph", "ana", "--to", "hermes")
        == run_memory_command("graph", "ana", "--hops", "2")
        == path
    )

    assert run_memory_command("forget", "Alpha").startswith("Several facts match")
    assert run_memory_command("forget", str(latest["id"])) == "Forgotten: Alpha runs on Hermes\n"
    assert run_memory_command("erase").startswith("Nothing was erased")
    assert run_memory_command("erase", "--yes", "--name", " ") == "--name needs the name of one person."
    assert run_memory_command("erase", "--yes", "--name", "Ana").startswith("Erased 77.")
    assert run_memory_command("list") == "Nothing is remembered.\n"
