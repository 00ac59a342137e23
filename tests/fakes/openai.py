"""A fake of OpenAI's chat and embedding endpoints, including the variations of compatible servers."""

import base64
import json
import re
import struct
import zlib
from collections import deque

from tests.fakes.loopback import FakeApiServer, FakeResponse, split_words

API_KEY = "sk-fake"
CHAT_MODELS = {"gpt-6-luna", "gpt-6.1-terra", "gpt-5.4-mini"}
EMBEDDING_DIMENSIONS = {"text-embedding-3-small": 1536, "text-embedding-3-large": 3072}
CHAT_OPTIONS = {
    *("model", "messages", "stream", "stream_options", "store", "response_format"),
    *("temperature", "reasoning_effort", "max_tokens", "max_completion_tokens"),
}


def make_error(status, message, *, kind="invalid_request_error", code=None, param=None):
    """Return an error response in OpenAI's format."""
    return FakeResponse(status, {"error": {"message": message, "type": kind, "code": code, "param": param}})


NO_QUOTA = make_error(429, "You have no credit left.", kind="insufficient_quota", code="credit_balance_exhausted")
RATE_LIMITED = make_error(429, "Rate limit reached.", kind="requests", code="rate_limit_exceeded")
SERVER_ERROR = make_error(500, "The server had an error.", kind="server_error")


def count_tokens(text):
    """Return the fake's token count for `text`: one per four UTF-8 bytes, plus one."""
    return len(text.encode()) // 4 + 1


def quote_first_source(request):
    """Return the default completion for `request`.

    It extracts no facts, names each subject by its first keyword, repeats the question as the plan, and answers by
    citing the first source. Its summary cites nothing, so the product lists the threads instead.
    """
    data = request.data
    if "sentences" in data:
        return json.dumps({"facts": []})
    if "threads" in data:
        return "Nothing to summarize."
    if "question" not in data and "sources" not in data:
        return json.dumps({subject: keywords.split()[0] for subject, keywords in data.items()})
    if "response_format" in request.body:
        return json.dumps({"standalone": data["question"], "hypothetical": data["question"]})
    first_source = min(data.get("group_notes", []) + data["sources"], key=lambda source: source["n"])
    return " ".join(f"{line} [1]" for line in first_source["text"].splitlines()[:1])


class FakeOpenAI(FakeApiServer):
    """A fake OpenAI server. Completions come from `replies` in order, then from `reply(request)`.

    Texts that share words get similar embeddings. `key=None` accepts any key and model, like a local server.
    `reasoning` simulates a model whose reasoning cannot be disabled. `unsupported_options` are rejected.
    """

    base_path = "/v1"

    def __init__(
        self,
        reply=quote_first_source,
        *,
        key=API_KEY,
        reasoning=False,
        unsupported_options=(),
        max_embedding_tokens=8192,
    ):
        super().__init__()
        self.reply = reply
        self.replies = deque()
        self.key = key
        self.reasoning = reasoning
        self.unsupported_options = set(unsupported_options)
        self.max_embedding_tokens = max_embedding_tokens

    @property
    def environment(self):
        """The environment variables that point the product at this server."""
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": self.key or ""}

    @property
    def chat_requests(self):
        return [request for request in self.requests if request.path.endswith("/chat/completions")]

    @property
    def embedded_texts(self):
        return [text for request in self.requests for text in request.body.get("input", ())]

    def respond(self, request, api_key):
        """Check the API key and model, then dispatch `request` by its path."""
        if self.key and api_key != self.key:
            return make_error(401, f"Incorrect API key provided: {api_key}.", code="invalid_api_key")
        if self.key and request.body.get("model") not in CHAT_MODELS | EMBEDDING_DIMENSIONS.keys():
            return make_error(404, "The model does not exist.", code="model_not_found")
        if request.path == "/v1/embeddings":
            return self._create_embeddings(request.body)
        if request.path == "/v1/chat/completions":
            return self._validate_chat_options(request.body) or self._create_completion(request)
        return make_error(404, "Unknown URL.")

    def _create_embeddings(self, body):
        """Return hashed bag-of-words embeddings of the input, in reverse order, or a 400 response."""
        texts = body["input"]
        token_counts = [count_tokens(text) for text in texts]
        if not 0 < len(texts) <= 2048 or not all(texts) or sum(token_counts) > 300_000:
            return make_error(400, "'input' is invalid.", param="input")
        if max(token_counts) > self.max_embedding_tokens:
            return make_error(400, f"This model's maximum context length is {self.max_embedding_tokens} tokens.")
        data = []
        for index, text in enumerate(texts):
            vector = [0.0] * body.get("dimensions", EMBEDDING_DIMENSIONS.get(body["model"], 64))
            for word in split_words(text) or [text]:
                vector[zlib.crc32(word.encode()) % len(vector)] += 1
            if body.get("encoding_format") == "base64":
                vector = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
            data.append({"object": "embedding", "index": index, "embedding": vector})
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(token_counts))
        # Reversed, because only `index` maps a vector to its text.
        return FakeResponse(200, {"object": "list", "model": body["model"], "data": data[::-1], "usage": usage})

    def _validate_chat_options(self, body):
        """Return a 400 response if `body` has an unsupported option or value, otherwise None."""
        for name in body:
            if name in self.unsupported_options or name not in CHAT_OPTIONS:
                return make_error(400, f"Unrecognized request argument supplied: {name}")
        if "stream_options" in body and not body.get("stream"):
            return make_error(400, "Only allowed when streaming.", param="stream_options")
        if self.reasoning and "max_tokens" in body:
            return make_error(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.", param="max_tokens")
        if self.reasoning and body.get("temperature", 1) != 1:
            return make_error(400, "Only the default (1) value is supported.", param="temperature")
        if body.get("reasoning_effort", "medium") in ((None, "none") if self.reasoning else (None,)):
            return make_error(400, "Unsupported value.", param="reasoning_effort")
        json_schema = body.get("response_format", {}).get("json_schema", {})
        if json_schema.get("strict") and not _is_strict(json_schema["schema"]):
            return make_error(400, "Invalid schema: every property must be required.", param="response_format")
        return None

    def _create_completion(self, request):
        """Return the next completion, truncated to the token limit, as JSON or as an event stream."""
        body = request.body
        text = self.replies.popleft() if self.replies else self.reply(request)
        reasoning_tokens = 1000 if self.reasoning else 0
        max_output_tokens = max(0, body.get("max_completion_tokens", body.get("max_tokens", 10**6)) - reasoning_tokens)
        tokens = re.findall(r"(?s).{1,4}", text)
        finish_reason = "length" if len(tokens) > max_output_tokens else "stop"
        tokens = tokens[:max_output_tokens]
        prompt_tokens, completion_tokens = count_tokens(request.prompt), reasoning_tokens + len(tokens)
        usage = {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
        }
        common_fields = {"id": "fake", "created": 0, "model": body["model"]}
        if not body.get("stream"):
            choice = {
                "index": 0,
                "message": {"role": "assistant", "content": "".join(tokens)},
                "finish_reason": finish_reason,
            }
            return FakeResponse(200, common_fields | {"object": "chat.completion", "choices": [choice], "usage": usage})
        chunks = [{"choices": [{"index": 0, "delta": {"content": token}}]} for token in tokens]
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]})
        if body.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        chunks = [common_fields | {"object": "chat.completion.chunk"} | chunk for chunk in chunks]
        events = "".join(f"data: {event}\n\n" for event in [*map(json.dumps, chunks), "[DONE]"])
        return FakeResponse(200, events.encode(), "text/event-stream")


def _is_strict(schema):
    """Return whether every object in `schema` requires all of its properties and forbids others."""
    if not all(map(_is_strict, schema.get("$defs", {}).values())):
        return False
    if schema.get("type") == "array":
        return _is_strict(schema["items"])
    if schema.get("type") != "object":
        return True
    properties = schema["properties"]
    is_closed = schema.get("additionalProperties") is False and set(schema.get("required", ())) == set(properties)
    return is_closed and all(map(_is_strict, properties.values()))
