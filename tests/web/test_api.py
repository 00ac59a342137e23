import json
import os
import re
from contextlib import contextmanager
from importlib.resources import files

import pytest
from mcp import Client, StdioServerParameters

from backscroll.core.models.facts import EntityType, Relation
from tests.bot.process import BACKSCROLL_EXECUTABLE, wait_until


def get_passage_texts(results):
    """Return the text of each passage in `results`."""
    return [passage["text"] for passage in results["passages"]]


def get_matched_texts(passage):
    """Return the highlighted substrings of `passage`."""
    return [passage["text"][start:end] for start, end in passage["matches"]]


@contextmanager
def exhaust_budget(app):
    """Exhaust the daily token budget for the duration of the context."""
    app.run_sql("INSERT INTO spending VALUES (0, CAST(now() AT TIME ZONE 'UTC' AS date), 1, 9000000)")
    try:
        yield
    finally:
        app.run_sql("DELETE FROM spending WHERE chat = 0")


def test_the_menu_button_opens_the_app(app):
    assert app.telegram.get_calls("setChatMenuButton")[0]["menu_button"]["web_app"] == {"url": "https://bot.invalid/"}


def test_an_answer_cites_a_message_whose_thread_can_be_read(app, ben, group):
    client = app.make_client(ben)
    reply = client("POST", f"{group.path}/ask", {"text": "When is the oven booked?"})
    assert [reply["answer"][start:end] for start, end in reply["citations"]] == ["[1]"]
    (source,) = reply["sources"]
    assert (source["link"], source["author"]) == (group.get_link(group.answer), "Ann")
    thread = client("GET", f"{group.path}/threads/{source['thread']}")
    assert get_passage_texts(thread) == ["When is the oven booked?", "The oven is booked on Fridays", "Thanks!"]


def test_asking_what_happened_gives_a_summary(group, operator_client, app):
    with exhaust_budget(app):
        reply = operator_client("POST", f"{group.path}/ask", {"text": "Summarise the last 3 days"})
    assert ["oven" in source["text"] for source in reply["sources"]] == [True]


def test_matches_are_highlighted_in_any_inflection_and_script(app, ann, group, operator_client):
    group.post_message(ann, "🔥 Новые печи: ovens 烤箱温度 are hot")
    app.wait_until_idle()
    results = operator_client("POST", f"{group.path}/search", {"text": "the печь oven 烤箱", "person": "Ann"})[
        "passages"
    ]
    assert ["печи", "ovens", "烤箱"] in map(get_matched_texts, results)


def test_filters_are_strict(app, ben, group):
    def search(**filters):
        return app.make_client(ben)("POST", f"{group.path}/search", {"text": "oven booked", **filters})

    assert get_passage_texts(search(person="Ben")) == ["When is the oven booked?"]
    assert get_passage_texts(search(until="2020-01-01")) == []
    day = search()["passages"][0]["date"][:10]
    assert get_passage_texts(search(since=day, until=day))


def test_a_deleted_message_is_in_no_thread_and_no_search(app, ben, group):
    group.delete_message(group.answer)
    client = app.make_client(ben)
    assert "Fridays" not in json.dumps(client("GET", f"{group.path}/threads/{group.question['message_id']}"))
    assert client.request_error("GET", f"{group.path}/threads/{group.answer['message_id']}") == (404, "not-found")
    assert "Fridays" not in json.dumps(client("POST", f"{group.path}/search", {"text": "oven booked"}))


def test_an_exporters_contact_name_is_not_shown_suggested_or_confirmed(app, ann, ben, group):
    chat_key, client = app.get_chat_key(group), app.make_client(ann)
    app.run_sql(
        "UPDATE messages SET sender_id = 9, sender_name = 'Grumpy' WHERE chat = $1 AND sender_id = $2", chat_key, ben.id
    )
    app.run_sql("INSERT INTO people (chat, id, name, name_keys) VALUES ($1, 9, 'Grumpy', '{grump}')", chat_key)
    thread = client("GET", f"{group.path}/threads/{group.answer['message_id']}")
    assert [message["author"] for message in thread["passages"]] == ["A member", "Ann", "A member"]
    assert client("POST", f"{group.path}/people", {"name": "gru"}) == {"names": []}
    assert client.request_error("POST", f"{group.path}/search", {"text": "oven", "person": "Grumpy"}) == (400, "filter")


def test_the_app_shares_the_bots_quotas_and_budget(app, ben, group):
    client = app.make_client(ben)
    group.ask(ben, "/ask When is the oven booked?")
    app.wait_until_idle()
    with exhaust_budget(app):
        assert client("POST", f"{group.path}/ask", {"text": "When is the oven booked?"})["outcome"] == "quoted"
    assert app.run_sql("SELECT used FROM allowances WHERE kind = 'person' AND holder = $1", ben.id) == [(2,)]
    client("GET", thread_path := f"{group.path}/threads/{group.answer['message_id']}")
    app.run_sql("UPDATE allowances SET used = 80 WHERE holder = $1", ben.id)
    assert client.request_error("POST", f"{group.path}/search", {"text": "oven"}) == (429, "limit")
    assert client.request_error("GET", thread_path) == (429, "limit")
    app.run_sql("UPDATE allowances SET used = 799 WHERE holder = $1", ben.id)
    client("GET", "me")
    assert client.request_error("GET", "me") == (429, "limit")


def test_admins_see_the_groups_questions_but_not_private_ones(app, ann, ben, group):
    group.post_message(ann, "So when is the oven booked?", age_seconds=200)
    ben.press_button(group.ask(ben, "/ask Which day is the oven booked?"), "👎")
    with exhaust_budget(app):
        group.ask(ben, "/ask Where do zebras sleep?")
    ben.ask("Is divorce expensive?")
    app.make_client(ben)("POST", f"{group.path}/ask", {"text": "Is bankruptcy expensive?"})
    app.wait_until_idle()
    client = app.make_client(ann)
    questions = client("GET", f"{group.path}/questions")
    assert [question["text"] for question in questions["voted_down"]] == ["Which day is the oven booked?"]
    assert "expensive" not in json.dumps(questions)
    assert sum(client("GET", f"{group.path}/activity")["messages"]) == len(app.get_stored_texts(group))
    assert client("GET", f"{group.path}/status")["spending"][-1]["tokens"] > 0
    assert [question["text"] for question in questions["unanswered"]] == ["Where do zebras sleep?"]
    repeated = wait_until(lambda: client("GET", f"{group.path}/questions")["repeated"], "the vectors", 20)
    assert "oven booked" in repeated[0]["text"] and repeated[0]["people"] == 2


def test_an_edited_note_keeps_its_id_and_is_found_by_its_new_text(group, operator_client):
    original = operator_client("POST", f"{group.path}/facts", {"text": "Aprons hang behind the door for 30d"})
    edited = operator_client("PUT", f"{group.path}/facts/{original['id']}", {"text": "Aprons are in the cellar"})
    assert edited["id"] == original["id"] and edited["expires"]
    assert get_passage_texts(operator_client("POST", f"{group.path}/search", {"text": "aprons"})) == [
        "Aprons are in the cellar"
    ]


def test_invalid_input_is_rejected_with_its_cause(group, operator_client):
    bodies = {
        b"{": "JSON",
        b"[]": "JSON",
        b" " * 100_000: "too large",
        b"[" * 60_000: "JSON",
        b'{"text": "%s"}' % (b"a" * 4097): "4096",
        b'{"text": "oven", "limit": 51}': "limit",
        b'{"text": " "}': "text",
        b'{"text": "oven", "persn": "Ann"}': "persn",
        b'{"text": "oven", "until": "9999-12-31"}': "until",
        b'{"text": "oven", "topic": "Cakes"}': "Cakes",
    }
    for body, expected_error in bodies.items():
        response = operator_client.send_request("POST", f"/api/{group.path}/search", body)
        assert response.status == 400 and expected_error in response.text
    assert operator_client.request_error("GET", f"{group.path}/threads/{10**30}") == (400, "invalid")
    assert operator_client.request_error("GET", f"chats/{10**30}/facts") == (404, "not-found")
    assert operator_client("POST", f"{group.path}/search", {"text": "oven\0 booked"})["passages"]


def test_the_openapi_document_defines_every_referenced_schema(operator_client):
    text = operator_client.send_request("GET", "/api/openapi.json").text
    document = json.loads(text)
    assert set(re.findall(r'"#/components/schemas/(\w+)"', text)) <= set(document["components"]["schemas"])
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    assert len({operation["operationId"] for operation in operations if operation["summary"]}) == len(operations)


@pytest.mark.parametrize("language", ["es", "ru"])
def test_every_string_is_in_every_language(language):
    def get_placeholders(code):
        strings = json.loads((files("backscroll.web") / "static" / "locales" / f"{code}.json").read_text("utf-8"))
        return {key: sorted(re.findall(r"{\w+}", text)) for key, text in strings.items()}

    assert get_placeholders(language) == get_placeholders("en")
    assert {f"type-{kind}" for kind in EntityType} | {f"relation-{kind}" for kind in Relation} <= set(
        get_placeholders("en")
    )


@pytest.fixture
def mcp_server(app, ann, group):
    """Return the parameters of an MCP server restricted to `group`, and a group that it must not expose."""
    other_group = app.join_group("Potters", ann)
    app.make_client(ann)("POST", "me/facts", {"text": "I have an oven booked in Quito"})
    arguments = ["mcp", "--chat", str(group.id)]
    return StdioServerParameters(
        command=BACKSCROLL_EXECUTABLE, args=arguments, env=os.environ | app.settings
    ), other_group


async def test_an_mcp_client_gets_a_cited_answer_from_its_own_chat_only(mcp_server, group):
    server, other_group = mcp_server
    async with Client(server) as client:
        tools = {tool.name for tool in (await client.list_tools()).tools}
        reply = (await client.call_tool("ask", {"question": "When is the oven booked?"})).structured_content
        thread = await client.call_tool("read_thread", {"thread": reply["sources"][0]["thread"]})
        search_result = await client.call_tool("search", {"words": "oven booked Quito"})
        denied_result = await client.call_tool("search", {"words": "oven", "chat": other_group.id})
    assert tools == {"list_chats", "search", "ask", "read_thread"}
    assert "Fridays" in reply["answer"] and "[1]" in reply["answer"]
    assert reply["sources"][0]["link"] == group.get_link(group.answer)
    assert "Thanks!" in get_passage_texts(thread.structured_content)
    assert "Fridays" in search_result.content[0].text and "Quito" not in search_result.content[0].text
    assert denied_result.is_error and "no such chat" in denied_result.content[0].text
