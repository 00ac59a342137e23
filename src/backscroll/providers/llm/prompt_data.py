"""Serializes untrusted text for inclusion in a prompt."""

import json

import regex

from backscroll.core.masking.masks import mask_credentials
from backscroll.providers.llm.tokens import count_tokens

# Local servers read <|im_end|>, </s>, <end_of_turn> or [INST] as the end of the turn, wherever it occurs.
_CONTROL_TOKEN_START = regex.compile(r"<(?=[|｜]|/?(?:s|bos|eos|think)>|/?\w+[_|]\w*>)|\[(?=/?[A-Z_]{4,}\])")


def to_prompt_json(data: object) -> str:
    """Return `data` as JSON with credentials masked. No text can escape its string or imitate another source."""
    return _encode_json(_mask_strings(data))


def _mask_strings(data: object) -> object:
    """Return a copy of the JSON value `data` with the credentials in its strings masked."""
    if isinstance(data, dict):
        return {key: _mask_strings(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_mask_strings(value) for value in data]
    return mask_credentials(data) if isinstance(data, str) else data


def _encode_json(data: object) -> str:
    """Return `data` as JSON, with the characters that open a control token escaped."""
    text = json.dumps(data, ensure_ascii=False).encode(errors="replace").decode()
    return _CONTROL_TOKEN_START.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def truncate_text(text: str, max_tokens: int) -> str:
    """Return `text` truncated so that its JSON encoding has at most `max_tokens` tokens.

    Credentials are masked first, because a truncated one would not be detected.
    """
    text = mask_credentials(text)
    while len(text) > 1 and (token_count := count_tokens(_encode_json(text))) > max_tokens:
        text = text[: max(0, len(text) * max_tokens // token_count - 2)] + "…"
    return text
