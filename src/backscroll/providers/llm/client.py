"""Chat completions from OpenAI or a compatible server."""

import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import openai

from backscroll.core.errors import ProviderError
from backscroll.core.metrics import PROVIDER_ERRORS, TOKENS
from backscroll.core.settings import Settings
from backscroll.core.text.message_text import sanitize_text
from backscroll.providers.llm.tokens import count_tokens
from backscroll.providers.openai_client import OpenAIServer, get_reported_tokens

DEFAULT_MODEL = "gpt-6-luna"

_TIMEOUT_SECONDS = 45
_OPENAI_CONTEXT_TOKENS = 16_000
_DEFAULT_CONTEXT_TOKENS = 4096
"""Ollama's default. It silently truncates a prompt that does not fit."""
_REASONING_TOKEN_BUDGET = 2000
_THINK_BLOCK = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)
_UNOPENED_THINK_BLOCK = re.compile(r"\A(?:(?!<think>).)*?</think>(?=[\n\w]|\s*(?:\{|```|\Z))", re.DOTALL)
"""Some chat templates put the opening tag in the prompt. The lookahead skips a tag that a sentence mentions."""
_ESCAPED_NUL = re.compile(r"(\\\\)|\\u0000")
"""JSON parsing would turn it into a NUL, which Postgres rejects. The group skips an escaped backslash."""


@dataclass(frozen=True, slots=True)
class Completion:
    """A language model's reply and its token usage."""

    text: str
    tokens: int
    """Prompt and reply tokens together; an estimate if the server reports none."""
    is_truncated: bool = False


class _PartialReply(NamedTuple):
    """The reply received so far."""

    text: str = ""
    usage: object = None
    is_truncated: bool = False


class LanguageModel:
    """A chat model on an OpenAI-compatible server. Adapts its request options to those that the server accepts."""

    def __init__(self, settings: Settings, name: str | None = None) -> None:
        self._server = OpenAIServer(settings, _TIMEOUT_SECONDS)
        self.name = name or settings.llm_model or DEFAULT_MODEL
        self.context_tokens = _OPENAI_CONTEXT_TOKENS if self._server.is_openai else _DEFAULT_CONTEXT_TOKENS
        """The token limit of prompt and reply together."""
        # Model names do not tell which options a server accepts, so that is learned from its errors.
        self._rejected_options: set[str] = {"max_tokens"} if self._server.is_openai else set()
        self._uses_reasoning = False

    async def complete(
        self,
        system: str,
        user: str,
        *,
        max_tokens: int,
        schema: Mapping[str, Any] | None = None,
        on_text: Callable[[str], Awaitable[None]] | None = None,
    ) -> Completion:
        """Return the model's reply to the `system` and `user` prompts. Raise ProviderError on failure.

        Some servers ignore the JSON `schema`. With `on_text`, the reply is streamed, and the callback receives
        all the text so far. A reply truncated to nothing is retried once with extra tokens for reasoning.
        """
        had_reasoning_budget = self._uses_reasoning
        request: dict[str, Any] = {
            "model": self.name,
            "messages": [{"role": "system", "content": system}, {"role": "user", "content": user}],
            "stream": on_text is not None,
        }
        reply = _PartialReply()
        async with aclosing(self._stream_reply(request, max_tokens, schema)) as replies:
            async for reply in replies:
                if on_text and reply.text:
                    await on_text(reply.text)
        tokens = self._record_token_usage(system + user, reply)
        if reply.text:
            return Completion(_ESCAPED_NUL.sub(r"\1", reply.text) if schema else reply.text, tokens, reply.is_truncated)
        if reply.is_truncated and not had_reasoning_budget:
            self._uses_reasoning = True
            retry = await self.complete(system, user, max_tokens=max_tokens, schema=schema, on_text=on_text)
            return Completion(retry.text, tokens + retry.tokens, retry.is_truncated)
        PROVIDER_ERRORS.record("openai", "nonsense")
        raise ProviderError(f"The model {self.name} sent an empty reply.")

    async def close(self) -> None:
        """Close the HTTP client."""
        await self._server.client.close()

    def _record_token_usage(self, prompt: str, reply: _PartialReply) -> int:
        """Record the reported, or else estimated, token counts in the metrics, and return their sum."""
        prompt_tokens = get_reported_tokens(reply.usage, "prompt_tokens") or count_tokens(prompt)
        completion_tokens = get_reported_tokens(reply.usage, "completion_tokens") or count_tokens(reply.text)
        TOKENS.record(self.name, "prompt", amount=prompt_tokens)
        TOKENS.record(self.name, "completion", amount=completion_tokens)
        return prompt_tokens + completion_tokens

    async def _stream_reply(
        self, request: dict[str, Any], max_tokens: int, schema: Mapping[str, Any] | None
    ) -> AsyncGenerator[_PartialReply]:
        """Send `request` and yield the cumulative reply: after each chunk if it is streamed, else once."""
        with self._server.translate_errors(self.name):
            response = await self._send_request(request, max_tokens, schema)
            if not request["stream"]:
                choice = response.choices[0]
                yield _build_partial_reply(choice.message.content or "", response.usage, choice.finish_reason)
                return
            text, usage, finish_reason = "", None, None
            async with response:
                async for chunk in response:
                    usage = chunk.usage or usage
                    for choice in chunk.choices or ():
                        text += choice.delta.content or ""
                        finish_reason = choice.finish_reason or finish_reason
                    # A stream that ends without a finish_reason was truncated.
                    yield _build_partial_reply(text, usage, finish_reason or "length")

    async def _send_request(self, request: dict[str, Any], max_tokens: int, schema: Mapping[str, Any] | None) -> Any:
        """Send `request` and return the SDK's response, retrying without each option that the server rejects."""
        while True:
            options = self._build_options(max_tokens, schema, streamed=request["stream"])
            try:
                return await self._server.call_with_retry(
                    partial(self._server.client.chat.completions.create, **request, **options)
                )
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                rejected = [name for name in options if re.search(rf"\b{name}\b", error.param or error.message)]
                if not rejected or rejected[0] == "max_completion_tokens":
                    raise
                if rejected[0] == "reasoning_effort":
                    self._rejected_options.add(f"effort {options['reasoning_effort']}")
                    self._uses_reasoning = True
                else:
                    self._rejected_options.add(rejected[0])

    def _build_options(self, max_tokens: int, schema: Mapping[str, Any] | None, *, streamed: bool) -> dict[str, Any]:
        """Return the optional request parameters, omitting those that the server has rejected."""
        # Ollama knows only the older name, and reasoning models only the newer.
        limit_option = "max_completion_tokens" if "max_tokens" in self._rejected_options else "max_tokens"
        options = {
            limit_option: max_tokens + (_REASONING_TOKEN_BUDGET if self._uses_reasoning else 0),
            "temperature": 0,
            "reasoning_effort": next(
                (effort for effort in ("none", "low") if f"effort {effort}" not in self._rejected_options), None
            ),
            "store": False,
            "stream_options": {"include_usage": True} if streamed else None,
            "response_format": schema
            and {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": schema}},
        }
        return {
            name: value for name, value in options.items() if value is not None and name not in self._rejected_options
        }


def _build_partial_reply(text: str, usage: object, finish_reason: str | None) -> _PartialReply:
    """Return the reply with `text` sanitized and stripped of its <think> block."""
    if think_block := _THINK_BLOCK.match(text) or _UNOPENED_THINK_BLOCK.match(text):
        text = text[think_block.end() :]
    return _PartialReply(sanitize_text(text).strip(), usage, finish_reason in ("length", "content_filter"))
