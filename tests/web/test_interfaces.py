"""Telegram, the HTTP API, MCP and the CLI run the same use cases."""

import asyncio
import json
import os

from mcp import Client, StdioServerParameters

from tests.bot.process import BACKSCROLL_EXECUTABLE

QUESTION = "When is the oven booked?"
INSTRUCTION = "Answer like a lighthouse keeper"


def collect_replies(app, user, group):
    """Ask QUESTION in Telegram, the API and the CLI; return the links that each cites."""
    telegram_reply = user.ask(QUESTION)
    api_reply = app.make_client(user)("POST", f"{group.path}/ask", {"text": QUESTION})
    cli_reply = json.loads(app.run_cli("ask", QUESTION, "--chat", group.id, "--json").stdout)
    return [list(dict.fromkeys(telegram_reply.links)), get_links(api_reply), get_links(cli_reply)]


def get_links(reply):
    """Return the links of the sources of a JSON `reply`."""
    return [source["link"] for source in reply["sources"]]


async def ask_over_mcp(environment, group):
    """Ask QUESTION through an MCP server for `group`; return the cited links."""
    arguments = ["mcp", "--chat", str(group.id)]
    async with Client(StdioServerParameters(command=BACKSCROLL_EXECUTABLE, args=arguments, env=environment)) as client:
        return get_links((await client.call_tool("ask", {"question": QUESTION})).structured_content)


def test_all_four_interfaces_cite_the_same_sources_under_the_groups_settings(app, fake_openai, ann, ben, group):
    # It matches best, but is past the retention that is set below, and has not been erased yet.
    group.post_message(ann, "The oven is booked, when is the oven booked: on Mondays", age_seconds=40 * 86400)
    app.wait_until_idle()
    chat_key = app.get_chat_key(group)
    app.run_sql("UPDATE groups SET retention_days = 30, instruction = $2 WHERE chat = $1", chat_key, INSTRUCTION)
    fake_openai.requests.clear()

    cited_links = [*collect_replies(app, ben, group), asyncio.run(ask_over_mcp(os.environ | app.settings, group))]

    assert cited_links == [[group.get_link(group.answer)]] * 4
    prompts = [request.prompt for request in fake_openai.chat_requests]
    assert sum(INSTRUCTION in prompt for prompt in prompts) == 4
    assert not any("Mondays" in prompt for prompt in prompts)
    assert app.run_sql("SELECT sum(requests) FROM spending WHERE chat = $1", chat_key) == [(4,)]


def test_a_private_question_counts_against_the_group_as_on_the_web(app, ben, group):
    chat_key = app.get_chat_key(group)
    assert ben.ask(QUESTION).links
    assert app.run_sql("SELECT used FROM allowances WHERE kind = 'group' AND holder = $1", chat_key) == [(1,)]
    app.run_sql("UPDATE allowances SET used = 300 WHERE kind = 'group' AND holder = $1", chat_key)
    assert "This group has reached its limit" in ben.ask(QUESTION).text
    assert app.make_client(ben).request_error("POST", f"{group.path}/ask", {"text": QUESTION}) == (429, "limit")
