"""Finds credentials by their label: in configuration, code, logs, command lines, URLs and sentences.

A password that a sentence gives to people ("wifi password: tulip42") is an answer, and is not masked.
"""

import re
from collections.abc import Iterator

from backscroll.core.masking.values import (
    is_blockchain_address,
    is_code_expression,
    is_explicit_reference,
    is_placeholder,
    is_random_looking,
)
from backscroll.core.text.spans import Span

_MIN_VALUE_LENGTH = 3
_MIN_TOKEN_LENGTH = 8
_CONTEXT_LENGTH = 80

# Every rule but the one for URLs needs one of these in the lower-cased text.
_TRIGGER = re.compile(r"pass|pw|secret|token|key|auth|bearer|sess|sig|seed|cookie|curl|mysql|ключ|токен|clave|llave")
_ASSIGNMENT = re.compile(
    r"(?=[aeklmprst_])(?:(?P<password>pass(?:word|wd|phrase)?|pwd|secret|rpcauth)|token|sess(?:ion)?[_-]?id|(?<=[?&-])sig(?:nature)?"
    r"|(?:api|access|secret|private|priv|auth|master|account|app|encryption|signing|preshared|licen[cs]e)[_.-]?key"
    r"|(?<=[_?&])key|_auth)"
    r"""(?P<key_quote>\\?["'”]|)(?P<separator>[ \t]{0,20}+(?::?=>?(?!=)|:|>(?=[^<\s]{1,200}</))[ \t]{0,20}+)"""
    r"""(?=\\?["'“](?P<quoted>[^"'”\n]{1,4096}?)\\?["'”]|\\?["'“`]?(?P<bare>[^\s"'`<]))""",
    re.IGNORECASE,
)
_BARE_VALUE = re.compile(r"""(?:(?![&;,][\w.-]{1,40}=|[,;.)}\]]{1,4}(?:\s|\Z)|</|\\[rn"])[^\s"'`])*+""")
_KEY_PREFIX = re.compile(r"(?<![A-Za-z0-9_.-])[A-Za-z0-9_.-]*+\Z")
_CONFIG_LINE = re.compile(r"^[ \t-]{0,40}[a-z_][\w.-]{0,40}:(?: \S++)? *+$", re.MULTILINE | re.ASCII)
_MEETING_LINK = re.compile(r"zoom\.\w{2,3}/\S*[?&]\Z")
_URL_PASSWORD = re.compile(r"://[^\s/:@]{0,200}+:(?P<value>[^\s/]{1,200}|(?!\d*+/)[^\s@]{1,200}+)@(?=[\w\[])")
_MACHINE_SYNTAXES = tuple(
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"(?i:authorization)\W{1,6}(?:Basic|Bearer|Token|OAuth|Bot) (?P<value>[\w+/=.~-]{12,}+)",
        r"Bearer (?=[\w+/=.~-]{0,40}\d)(?P<value>[\w+/=.~-]{16,}+)",
        r"(?i:cookie): (?:[^\s=]{1,60}=[^\s;]{0,200}; ){0,10}?[\w.-]{0,30}(?i:sess|sid|auth)[\w.-]{0,30}="
        r"(?P<value>[^\s;'\"]{16,}+)",
        r"""--[a-z-]{0,20}(?:password|token|secret|api-key) ["']?(?P<value>(?=[^\s"']{0,40}\d)[^\s"'-][^\s"']*+)""",
        r"""curl [^\n]{0,200}?(?<= )(?:-u|--user) ["']?[^\s:]{1,100}:(?P<value>[^\s"']++)""",
        r"""mysql(?:dump|admin)? [^\n]{0,100}?(?<= )-p["']?(?P<value>[^\s"']++)""",
    )
)
# A private key has the form of a transaction id or a signature, so only its label distinguishes them.
_LABELLED_KEY = re.compile(
    r"(?=[abclprsзкпт])(?:priv(?:ate)?[ _-]?key|secret[ _-]?key|приватн\w{1,3} ключ|закрыт\w{1,3} ключ|[cl]lave privada"
    r"|api[ -]?(?:key|secret|ключ)|(?:ключ|clave(?: de)?) api|(?:access|auth|bot|api|refresh) token|токен)"
    r"""\w{0,2}(?: [^\W\d]{1,12}){0,4}?[\s:=—–"'`-]{1,6}(?P<value>(?a:[\w+/=-]{20,}+(?:\.[\w+/=-]++)*+))""",
    re.IGNORECASE,
)
_PUBLIC_LABEL = re.compile(r"address|hash|txid|transaction|commit|public|адрес|хе?ш|direcci", re.IGNORECASE)
_EVM_ADDRESS_LENGTH = 42


def find_labelled_values(text: str) -> Iterator[Span]:
    """Yield the spans of the values in `text` that a label or a syntax marks as credentials. They may overlap."""
    yield from _find_matched_values(_URL_PASSWORD, text)
    if not _TRIGGER.search(text.lower()):
        return
    yield from _find_assigned_values(text)
    for syntax in _MACHINE_SYNTAXES:
        yield from _find_matched_values(syntax, text)
    yield from (match.span("value") for match in _LABELLED_KEY.finditer(text) if _is_labelled_key(match))


def _find_matched_values(pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    """Yield the span of the group `value` in each match of `pattern`, unless it is a placeholder."""
    return (match.span("value") for match in pattern.finditer(text) if not is_placeholder(match["value"]))


def _find_assigned_values(text: str) -> Iterator[Span]:
    """Yield the spans of the credentials in `key=value`, `key: value` and `<key>value</key>`."""
    bare_end = 0
    for match in _ASSIGNMENT.finditer(text):
        start, end = match.span("quoted")
        if match["bare"]:
            start = match.start("bare")
            # A value that holds further assignments is read once, which keeps the time linear.
            if start < bare_end:
                continue
            end = bare_end = value.end() if (value := _BARE_VALUE.match(text, start)) else start
        if _is_credential_assignment(match, text[start:end]):
            yield start, end


def _is_credential_assignment(match: re.Match[str], value: str) -> bool:
    """Return whether `value`, assigned to the key of the `_ASSIGNMENT` `match`, is a real credential."""
    # `password=value` is a config's syntax far more often than a program's.
    is_code = is_explicit_reference if match["password"] and match["separator"] == "=" else is_code_expression
    if len(value) < _MIN_VALUE_LENGTH or is_placeholder(value) or (match["bare"] and is_code(value)):
        return False
    if match["password"]:
        return _is_machine_syntax(match, value)
    key, prefix = match[0].lower(), _get_key_prefix(match)
    if _PUBLIC_LABEL.search(prefix) or (key.startswith("token") and not prefix and is_blockchain_address(value)):
        return False
    if key.startswith("key"):
        return is_random_looking(value)
    return is_random_looking(value) or (len(value) >= _MIN_TOKEN_LENGTH and _has_letter_and_digit(value))


def _is_machine_syntax(match: re.Match[str], value: str) -> bool:
    """Return whether the `_ASSIGNMENT` `match` is part of a config, a log or a URL, and not of a sentence."""
    preceding = match.string[max(0, match.start() - _CONTEXT_LENGTH) : match.start()]
    prefix = _get_key_prefix(match)
    if _MEETING_LINK.search(preceding) or (prefix[-1:].islower() and match["password"] == "pass"):
        return False
    indentation = preceding.rpartition("\n")[2]
    is_line_start = not indentation.strip(" \t-")
    if match["key_quote"] or match["separator"] in ("=", ">") or is_random_looking(value):
        return True
    if prefix and not prefix.lower().startswith(("wifi", "wi-fi")) and not prefix.endswith("."):
        return True
    if "=" in match["separator"]:
        return is_line_start or bool(match["quoted"]) or prefix.endswith(".")
    surrounding = preceding + match.string[match.start() : match.end() + _CONTEXT_LENGTH]
    return prefix.endswith(".") or (is_line_start and len(_CONFIG_LINE.findall(surrounding)) > 1)


def _get_key_prefix(match: re.Match[str]) -> str:
    """Return the part of the key that precedes the `_ASSIGNMENT` `match`: `DB_` in `DB_PASSWORD=`."""
    prefix = _KEY_PREFIX.search(match.string[max(0, match.start() - _CONTEXT_LENGTH) : match.start()])
    return prefix[0] if prefix else ""


def _is_labelled_key(match: re.Match[str]) -> bool:
    """Return whether the value of the `_LABELLED_KEY` `match` is a key, and not an address or a placeholder."""
    value, label = match["value"], match.string[match.start() : match.start("value")]
    is_address = value.startswith("0x") and len(value) == _EVM_ADDRESS_LENGTH
    return is_random_looking(value) and not (is_address or is_placeholder(value) or _PUBLIC_LABEL.search(label))


def _has_letter_and_digit(value: str) -> bool:
    """Return whether `value` mixes letters and digits."""
    return any(map(str.isalpha, value)) and any(map(str.isdigit, value))
