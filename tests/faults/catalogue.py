"""The service faults of a fault run. A fault is a response, or a function from the request to a response."""

import json

from tests.fakes import cohere, openai
from tests.fakes.loopback import DISCONNECT, HANG, MALFORMED_RESPONSE, FakeResponse
from tests.fakes.telegram import LOST_RESPONSE

_TRUNCATED_JSON = FakeResponse(200, b'{"ok": true, "result": [{"upda')
_BINARY_RESPONSE = FakeResponse(200, b"\x1f\x8b\x08\xff\xfe\x00")
_UNSTORABLE_TEXT = "Our spare key\0 is kept \ud83d behind [1]."


def _make_telegram_error(status, description, **fields):
    """Return an error response in the Bot API's format."""
    return FakeResponse(status, {"ok": False, "error_code": status, "description": description, **fields})


def _make_echoing_error(service, status):
    """Return a fault whose error message echoes the API key and the request, as some servers do."""
    return lambda request: service.make_error(
        status, f"{service.API_KEY} sent {json.dumps(request.body, ensure_ascii=False)}"
    )


def _make_model_fault(text, token_count=100, *, vector):
    """Return a fault that answers completions with `text` and `token_count`, and embeddings with `vector`."""

    def respond(request):
        if "input" in request.body:
            data = [{"index": index, "embedding": vector} for index in range(len(request.body["input"]))]
            return FakeResponse(200, {"data": data})
        usage = dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), token_count)
        choice = {"index": 0, "message": {"content": text}, "delta": {"content": text}, "finish_reason": "stop"}
        completion = {"choices": [choice], "usage": usage}
        if request.body.get("stream"):
            return FakeResponse(
                200, f"data: {json.dumps(completion)}\n\ndata: [DONE]\n\n".encode(), "text/event-stream"
            )
        return FakeResponse(200, completion)

    return respond


def _make_rerank_fault(score):
    """Return a fault that gives every document the relevance `score`."""

    def respond(request):
        results = [{"index": index, "relevance_score": score} for index in range(len(request.body["documents"]))]
        return FakeResponse(200, {"results": results})

    return respond


# The planner accepts a name only if it occurs in the question, and every question contains "canary".
_INVALID_PLAN = dict.fromkeys(["standalone", "hypothetical", "person", "topic", "first_day", "fact"], "canary\0")

SERVICE_FAULTS = {
    "Telegram": {
        "timeout": HANG,
        "disconnect": DISCONNECT,
        "lost response": LOST_RESPONSE,
        "429": _make_telegram_error(429, "Too Many Requests: retry after 1", parameters={"retry_after": 1}),
        "500": _make_telegram_error(500, "Internal Server Error"),
        "a proxy's 502": FakeResponse(502, b"<html>Bad Gateway</html>", "text/html"),
        "truncated JSON": _TRUNCATED_JSON,
        "binary body": _BINARY_RESPONSE,
        "wrong schema": FakeResponse(200, {"ok": True, "result": "nonsense"}),
    },
    "OpenAI": {
        "timeout": HANG,
        "429": openai.RATE_LIMITED,
        "500": _make_echoing_error(openai, 500),
        "quota": openai.NO_QUOTA,
        "a web page": MALFORMED_RESPONSE,
        "binary body": _BINARY_RESPONSE,
        "wrong types": _make_model_fault(["a", "list"], "many", vector=["a", None]),
        "unstorable text, short vectors": _make_model_fault(_UNSTORABLE_TEXT, vector=[0.6, 0.8]),
        "invalid plan and numbers": _make_model_fault(json.dumps(_INVALID_PLAN), 10**30, vector=[float("nan")] * 1536),
    },
    "Cohere": {
        "timeout": HANG,
        "429": cohere.RATE_LIMITED,
        "500": _make_echoing_error(cohere, 500),
        "quota": cohere.make_error(402, "Please add a payment method."),
        "a web page": MALFORMED_RESPONSE,
        "binary body": _BINARY_RESPONSE,
        "wrong schema": FakeResponse(200, [{"results": 7}]),
        "out-of-range scores": _make_rerank_fault(1e300),
    },
}
