"""Distinguishes a credential's value from placeholders, code and public identifiers in the same position."""

import re

_MIN_RANDOM_LENGTH = 16
_MAX_MEAN_SEGMENT_LENGTH = 3.6
_SEGMENT = re.compile(r"[A-Z]?[a-z]++|[A-Z]++|[0-9]++")
_PLACEHOLDER = re.compile(
    r"\A(?:[<\[{(…]|%(?:\w++%|[s(])|[$#@][{(]|\$[A-Za-z_]++\Z|\.\.)|\*\*\*|•|xxxx|\A(?:x++|\W++)\Z"
    r"|(?<![a-z])(?:your|ваш|тут)|example|placeholder|change[_-]?(?:me|it)|redacted|[_-]here\Z"
    r"|\A(?:(?:my|some|the|new|user|db|api|access|auth|bot|secret|client|tu|mi)[_-]?){0,3}"
    r"(?:pass(?:word|wd)?|pwd|secret|token|key|value|string|пароль|токен|contraseña|clave)\Z"
    r"|\A(?:true|false|null|none|nil|undefined|yes|no|empty|required|optional|hidden|not_?found)\Z"
    r"|\A(?-i:[A-Z]++(?:_[A-Z]++)++)\Z",
    re.IGNORECASE,
)
_EXPLICIT_REFERENCE = re.compile(
    r"[A-Za-z_][A-Za-z_.]*+[(\[][^)\]]*+\W*+|(?:self|this|os|env|process|settings|config|args)\.[\w.]++"
    r"|(?:~|\.{0,2})/[\w.-]++/.*"
)
_CODE_EXPRESSION = re.compile(
    r"[A-Za-z_][\w.]*+[(\[].*|[A-Za-z_]++(?:\.[A-Za-z_]++)++|[A-Za-z_]{0,40}(?i:pass(?:word)?|token|secret|key)[A-Z_]*+"
    r"|[a-z]++://.*"
)
# An address on an EVM chain, on Solana or on Tron, where "token" means a currency.
_BLOCKCHAIN_ADDRESS = re.compile(r"0x[0-9a-fA-F]++|[1-9A-HJ-NP-Za-km-z]{32,44}")


def is_random_looking(value: str) -> bool:
    """Return whether `value` is long and changes between cases and digits more often than words in a name do."""
    if len(value) < _MIN_RANDOM_LENGTH:
        return False
    segments = _SEGMENT.findall(value)
    return sum(map(len, segments)) < _MAX_MEAN_SEGMENT_LENGTH * len(segments)


def is_placeholder(value: str) -> bool:
    """Return whether `value` is a variable, a template, a mask, or a word that stands for a credential."""
    return bool(_PLACEHOLDER.search(value))


def is_explicit_reference(value: str) -> bool:
    """Return whether the unquoted `value` is a call, a settings attribute or a path, which no password resembles."""
    return bool(_EXPLICIT_REFERENCE.fullmatch(value))


def is_code_expression(value: str) -> bool:
    """Return whether the unquoted `value` could be source code or a URL. A password may look the same."""
    return is_explicit_reference(value) or bool(_CODE_EXPRESSION.fullmatch(value))


def is_blockchain_address(value: str) -> bool:
    """Return whether `value` has the form of a public blockchain address."""
    return bool(_BLOCKCHAIN_ADDRESS.fullmatch(value))
