"""The language model client, against a fake OpenAI server."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from backscroll.core.errors import ProviderError
from backscroll.core.settings import Settings
from backscroll.providers.llm import client
from backscroll.providers.llm.client import LanguageModel
from tests.fakes.loopback import DISCONNECT, HANG, MALFORMED_RESPONSE, FakeResponse
from tests.fakes.openai import API_KEY, NO_QUOTA, RATE_LIMITED, SERVER_ERROR, FakeOpenAI, make_error

SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}


@asynccontextmanager
async def serve_model(reply="Port 8080.", api_key=API_KEY, name="gpt-6-luna", **server_options):
    """Yield a fake OpenAI server that returns `reply`, and a LanguageModel connected to it."""
    with FakeOpenAI(lambda _: reply, **server_options) as server:
        model = LanguageModel(Settings(_env_file=None, openai_base_url=server.url, openai_api_key=api_key), name)
        yield server, model
        await model.close()


async def request_completion(model, partial_texts=None, **options):
    """Return a completion from `model`. If `partial_texts` is a list, stream and append each update to it."""

    async def record_text(text):
        partial_texts.append(text)

    return await model.complete(
        "Be brief.", "private", max_tokens=50, on_text=None if partial_texts is None else record_text, **options
    )


async def test_a_reply_reports_its_tokens_and_is_not_stored():
    async with serve_model() as (server, model):
        reply = await request_completion(model, schema=SCHEMA)
    assert (reply.text, reply.tokens, reply.is_truncated) == ("Port 8080.", 8, False)
    sent = server.requests[0].body
    assert (sent["store"], sent["temperature"], sent["max_tokens"]) == (False, 0, 50)
    assert sent["response_format"]["json_schema"]["schema"] == SCHEMA


async def test_stream_is_incremental_and_omits_reasoning():
    partial_texts = []
    async with serve_model("<think>secret</think>\nPort 8080 it is.") as (_, model):
        reply = await request_completion(model, partial_texts)
    assert (reply.text, reply.is_truncated) == ("Port 8080 it is.", False)
    assert {"Port 8", reply.text} <= set(partial_texts)
    assert not any("secret" in text for text in partial_texts)


@pytest.mark.parametrize("streamed", [False, True])
async def test_reasoning_without_an_opening_tag_is_removed(streamed):
    async with serve_model("Maybe port 80?\n</think>\n\nPort 8080.") as (_, model):
        assert (await request_completion(model, [] if streamed else None)).text == "Port 8080."


@pytest.mark.parametrize("text", ["Split at `</think>` first.", "It prints:\n<think>\nhm\n</think>\nand stops."])
async def test_think_tag_that_the_reply_mentions_is_kept(text):
    async with serve_model(text) as (_, model):
        assert (await request_completion(model)).text == text


async def test_reasoning_model_is_detected_once():
    async with serve_model(reasoning=True) as (server, model):
        assert (await request_completion(model)).text == "Port 8080."
        server.requests.clear()
        assert (await request_completion(model)).text == "Port 8080."
    assert len(server.requests) == 1


async def test_token_limit_is_raised_if_reasoning_exhausts_it():
    async with serve_model(f"<think>{'hm ' * 200}</think>Port 8080.") as (_, model):
        assert (await request_completion(model)).text == "Port 8080."


async def test_a_plain_local_server_needs_no_key_and_few_options():
    unsupported_options = ("store", "reasoning_effort", "stream_options", "response_format")
    async with serve_model(api_key=None, name="tiny", key=None, unsupported_options=unsupported_options) as (_, model):
        reply = await request_completion(model, [], schema=SCHEMA)
    assert reply.text == "Port 8080."
    assert reply.tokens > 0


async def test_reply_at_the_token_limit_is_marked_truncated():
    async with serve_model("word " * 100) as (_, model):
        assert (await request_completion(model)).is_truncated


@pytest.mark.parametrize("fault", [RATE_LIMITED, SERVER_ERROR, DISCONNECT])
async def test_transient_fault_is_retried(fault):
    async with serve_model() as (server, model):
        server.faults.append(fault)
        assert (await request_completion(model)).text == "Port 8080."


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("fault", "expected_error"),
    [
        (NO_QUOTA, "quota"),
        (make_error(429, "", kind="billing_not_active"), "quota"),
        (make_error(400, "Cannot read: private"), "400"),
        (HANG, "too long"),
        (MALFORMED_RESPONSE, "malformed|empty"),
        (FakeResponse(200, {"choices": []}), "malformed|empty"),
    ],
)
async def test_permanent_fault_is_not_retried_and_leaks_no_text(monkeypatch, fault, expected_error, streamed):
    if fault is HANG:
        monkeypatch.setattr(client, "_TIMEOUT_SECONDS", 0.3)
    async with serve_model() as (server, model):
        server.outage = fault
        with pytest.raises(ProviderError, match=expected_error) as raised:
            await request_completion(model, [] if streamed else None)
    assert "private" not in str(raised.value)
    assert len(server.requests) <= 1


async def test_invalid_api_key_is_reported_without_its_value():
    async with serve_model(api_key="hunter2") as (_, model):
        with pytest.raises(ProviderError, match="OPENAI_API_KEY") as raised:
            await request_completion(model)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("streamed", [False, True])
async def test_reply_is_stripped_of_nul_and_lone_surrogates(streamed):
    async with serve_model("Port\0 8080 \ud83d") as (_, model):
        assert (await request_completion(model, [] if streamed else None)).text == "Port 8080 ?"


async def test_escaped_nul_is_removed_from_a_json_reply():
    async with serve_model(json.dumps({"a": "one\0 and \\u0000"})) as (_, model):
        assert json.loads((await request_completion(model, schema=SCHEMA)).text) == {"a": "one and \\u0000"}


@pytest.mark.parametrize("count", [10**30, -5, "many", None])
async def test_invalid_token_count_falls_back_to_an_estimate(count):
    usage = {"prompt_tokens": count, "completion_tokens": count, "total_tokens": count}
    async with serve_model() as (server, model):
        server.outage = FakeResponse(200, {"choices": [{"message": {"content": "Port 8080."}}], "usage": usage})
        assert 0 < (await request_completion(model)).tokens < 50


async def test_tokens_and_each_failed_request_are_counted(metric_counts):
    async with serve_model() as (server, model):
        server.faults += [RATE_LIMITED, SERVER_ERROR, NO_QUOTA, MALFORMED_RESPONSE, HANG]
        for _ in range(3):
            with pytest.raises(ProviderError):
                await request_completion(model)
        pending_task = asyncio.create_task(request_completion(model))
        while server.faults:
            await asyncio.sleep(0.01)
        pending_task.cancel()
        await asyncio.wait([pending_task])
        await request_completion(model, [])
    errors = {("openai", kind): 1 for kind in ("rate_limit", "server", "quota", "nonsense", "timeout")}
    assert metric_counts == errors | {("gpt-6-luna", "prompt"): 5, ("gpt-6-luna", "completion"): 3}
