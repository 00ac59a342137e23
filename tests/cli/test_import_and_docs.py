"""`import`, `docs` and `reindex`, run in-process to avoid startup time, with a fake OpenAI embedder."""

import asyncio
import json

import asyncpg
import pytest
from typer.testing import CliRunner

from backscroll.cli.main import app
from backscroll.core.errors import BackscrollError
from tests.chat_builders import make_export, make_export_record, write_export
from tests.fakes.cohere import FakeCohere
from tests.fakes.openai import FakeOpenAI
from tests.fakes.website import FakeWebsite, make_article
from tests.file_builders import make_pdf
from tests.html_builders import make_message_html, write_pages

RECORDS = [make_export_record(id, ["Ana", "Ben"][id % 2], f"Bed {id} gets compost in spring") for id in range(1, 8)]


@pytest.fixture
def openai():
    """Yield a fake OpenAI server."""
    with FakeOpenAI() as fake:
        yield fake


@pytest.fixture
def run_cli(database_url, openai, monkeypatch, tmp_path):
    """Import RECORDS, then yield a function that runs a CLI command and returns its output and error."""

    def invoke_cli(*arguments, input=""):
        result = CliRunner().invoke(app, list(map(str, arguments)), input=input)
        assert isinstance(result.exception, BackscrollError | None), result.exc_info
        return result.stdout if "--json" in arguments else f"{result.output}{result.exception or ''}"

    with FakeCohere() as cohere:
        overrides = {"DATABASE_URL": database_url, "EMBEDDING_MODEL": "openai:text-embedding-3-small"}
        for name, value in (openai.environment | cohere.environment | overrides).items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(tmp_path)
        write_export(tmp_path / "all.json", make_export(RECORDS))
        assert "7 new" in invoke_cli("import", "all.json", "--yes")
        openai.requests.clear()
        yield invoke_cli


def execute_sql(database_url, statement):
    """Execute `statement` synchronously on the database at `database_url`."""

    async def execute_statement():
        connection = await asyncpg.connect(database_url)
        await connection.execute(statement)
        await connection.close()

    asyncio.run(execute_statement())


def get_message_counts(run_cli):
    """Return the number of stored messages by chat title."""
    return {chat["title"]: chat["messages"] for chat in json.loads(run_cli("chats", "--json"))}


def test_prune_asks_for_confirmation_and_an_older_export_does_not_undo_it(run_cli, tmp_path):
    write_export(tmp_path / "later.json", make_export([RECORDS[1], {"id": 3, "type": "unsupported"}, RECORDS[5]]))
    assert "Erase 2 messages of 'Gardeners'" in run_cli("import", "later.json", "--prune", input="y\nn\n")
    assert get_message_counts(run_cli) == {"Gardeners": 7}
    assert "pruned 2 messages" in run_cli("import", "later.json", "--prune", input="y\ny\n")
    assert "0 new, 0 updated, 5 already there, 2 skipped (2 erased" in run_cli("import", "all.json", "--yes")


def test_prune_rejects_an_export_that_may_be_incomplete(run_cli, tmp_path):
    boundary_records = [RECORDS[0], RECORDS[6], make_export_record(8, "Eva", "a new one")]
    write_export(tmp_path / "account.json", {"chats": {"list": [make_export(boundary_records)]}})
    write_export(tmp_path / "basic.json", make_export(boundary_records, type="private_group"))
    (tmp_path / "cut.json").write_text(json.dumps(make_export(boundary_records))[:-3])
    assert "only the exporter's" in run_cli("import", "account.json", "--chat", "Gardeners", "--prune", "--yes")
    assert "basic group" in run_cli("import", "basic.json", "--prune", "--yes")
    assert "cut off" in run_cli("import", "cut.json", "--prune", "--yes")
    assert "needs --into" in run_cli("import", write_pages(tmp_path / "html", []), "--prune", "--yes")
    assert get_message_counts(run_cli) == {"Gardeners": 7}


def test_the_export_of_one_topic_prunes_no_other(run_cli, tmp_path):
    topic = [{"id": 10, "type": "service", "action": "topic_created", "title": "Seeds"}]
    topic += [make_export_record(id, "Eva", "sow thinly", reply_to_message_id=10) for id in (11, 13, 14)]
    write_export(
        tmp_path / "forum.json", make_export([*topic[:2], make_export_record(12, "Ana", "in General"), *topic[2:]])
    )
    write_export(tmp_path / "topic.json", make_export([*topic[:2], topic[3]]))
    run_cli("import", "forum.json", "--yes")
    assert "pruned 1 message." in run_cli("import", "topic.json", "--prune", "--yes")


def test_into_merges_html_and_basic_group_exports_and_registers_the_old_id(run_cli, tmp_path):
    html = write_pages(tmp_path / "html", [make_message_html(8, "Eva", "我们的温室每周二通风")], title="Old name")
    assert "Gardeners: 1 new" in run_cli("import", html, "--into", "Gardeners", "--yes")
    assert json.loads(run_cli("search", "温室", "--json"))[0]["link"] == "https://t.me/c/1/8"
    write_export(
        tmp_path / "basic.json",
        make_export([make_export_record(1, "Eva", "long ago", -99)], "Old", "private_group", 77),
    )
    assert "Gardeners: 1 new" in run_cli("import", "basic.json", "--into", "Gardeners", "--yes")
    assert "Gardeners: 0 new" in run_cli("import", "basic.json", "--yes")
    write_export(tmp_path / "other.json", make_export(RECORDS, "Other", id=2))
    assert "is not 'Gardeners'" in run_cli("import", "other.json", "--into", "Gardeners", "--yes")
    assert "no t.me links" in run_cli("import", html, "--yes")
    assert get_message_counts(run_cli) == {"Gardeners": 9, "Old name": 1}


def test_documents_are_added_cited_replaced_listed_and_removed(run_cli, openai, tmp_path):
    (tmp_path / "shop/guides").mkdir(parents=True)
    (faq := tmp_path / "shop/faq.md").write_text("# Shipping\nParcels take three days.\n# Returns\nWithin a month.")
    (tmp_path / "shop/guides/manual.pdf").write_bytes(make_pdf("Unpack the kettle", "Descale the kettle with vinegar"))
    (tmp_path / "shop/scan.pdf").write_bytes(make_pdf(None))
    (tmp_path / "shop/logo.png").write_bytes(b"")
    assert "Nothing was stored or sent" in run_cli("docs", "add", "shop", input="n\n")
    assert openai.embedded_texts == []
    added = run_cli("docs", "add", "shop", "--yes")
    assert "shop/scan.pdf is scanned" in added and "1 of 3 could not be added" in added
    assert "[1] manual.pdf p. 2\n" in run_cli("ask", "How do I descale the kettle?")
    assert json.loads(run_cli("search", "parcels", "--json"))[0]["label"] == "faq.md › Shipping"

    openai.requests.clear()
    faq.write_text(faq.read_text().replace("three", "five"))
    assert "1 new passage, 1 unchanged, 1 dropped" in run_cli("docs", "add", faq, "--yes")
    assert openai.embedded_texts == ["Shipping\nParcels take five days."]
    listed = json.loads(run_cli("docs", "list", "--json"))
    assert [(document["name"], document["passages"]) for document in listed] == [
        ("shop/faq.md", 2),
        ("shop/guides/manual.pdf", 2),
    ]
    assert "No document is called" in run_cli("docs", "remove", "shop/faq.md", "typo.md")
    assert run_cli("docs", "remove", "shop").count("Removed") == 2
    assert "kettle" not in run_cli("search", "kettle", "--json")


def test_private_network_url_is_added_only_if_in_fetchable_networks(run_cli, monkeypatch):
    with FakeWebsite() as site:
        site.pages |= {
            "/": make_article("Home", "Welcome", links=["a"]),
            "/a": make_article("Hoses", "Coil hoses clockwise"),
        }
        assert "not public" in run_cli("docs", "add", site.url, "--yes")
        monkeypatch.setenv("FETCHABLE_NETWORKS", "127.0.0.1")
        run_cli("docs", "add", site.url, "--yes")
    assert "(2 pages)" in run_cli("docs", "list")
    assert f"[1] Hoses  {site.url}/a" in run_cli("search", "coil hoses")
    assert "Removed" in run_cli("docs", "remove", site.url)


def test_only_reindex_changes_the_model_and_it_asks_for_confirmation(run_cli, openai, monkeypatch):
    monkeypatch.setenv("EMBEDDING_MODEL", "openai:text-embedding-3-large")
    assert "run `backscroll reindex`" in run_cli("search", "compost")
    assert "Nothing was stored or sent" in run_cli("reindex", input="n\n")
    assert openai.embedded_texts == ["test"]
    run_cli("reindex", "--yes", "--no-wait")
    openai.requests.clear()
    assert "Bed" in run_cli("search", "compost")
    assert {request.body["model"] for request in openai.requests if "input" in request.body} == {
        "text-embedding-3-small"
    }
    assert "rebuilt, with openai:text-embedding-3-large" in run_cli("reindex", "--yes")
    assert "Bed" in run_cli("search", "compost")


def test_adding_content_needs_confirmation_if_the_target_model_is_paid(run_cli, database_url, monkeypatch, tmp_path):
    monkeypatch.setenv("EMBEDDING_MODEL", "openai:text-embedding-3-large")
    run_cli("reindex", "--yes", "--no-wait")
    execute_sql(database_url, "UPDATE embedding_models SET name = 'local:any' WHERE stage = 'in-use'")
    (tmp_path / "faq.md").write_text("# Shipping\nThree days.")
    for command in (["import", "all.json"], ["docs", "add", "faq.md"]):
        output = run_cli(*command, "--no-wait", input="n\n")
        assert "to openai:text-embedding-3-large" in output
        assert "Nothing was stored or sent" in output


def test_an_import_embeds_nothing_of_a_topic_that_is_not_indexed(run_cli, database_url, openai, tmp_path):
    execute_sql(database_url, "INSERT INTO groups (chat, unindexed_topics) SELECT key, '{20}' FROM chats")
    topic = make_export_record(20, "Ana", "", type="service", action="topic_created", title="Staff")
    records = [
        topic,
        make_export_record(21, "Ben", "The salaries are due", reply_to_message_id=20),
        make_export_record(22, "Eva", "Seeds came"),
    ]
    write_export(tmp_path / "more.json", make_export(records))
    run_cli("import", "more.json", "--yes")
    assert [text for text in openai.embedded_texts if "salaries" in text or "Seeds" in text] == ["Seeds came"]
