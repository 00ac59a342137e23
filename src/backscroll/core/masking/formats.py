"""Finds credentials by their format alone: private keys, vendors' tokens and card numbers."""

import re
from collections.abc import Iterator
from functools import cache

lazy from kingfisher_sdk import Rules, Scanner

from backscroll.core.masking.values import is_placeholder, is_random_looking
from backscroll.core.text.spans import Span

_LONG_TOKEN = re.compile(r"[A-Za-z0-9_+=-]{20,}+")
_BASE58 = "[1-9A-HJ-NP-Za-km-z]"
# A paste may be cut off before its END line, or have its line breaks escaped or turned into spaces.
_PRIVATE_KEY_BLOCK = re.compile(
    r"BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?[-—]{0,5}+(?:\s|\\[rn])*+"
    r"(?:[A-Z][\w-]{1,20}: [^\n]{0,200}\s++){0,4}"
    r"(?P<value>[A-Za-z0-9+/]{16}(?:(?:\s|\\[rn])*+(?:[A-Za-z0-9+/=]{16,}+|[A-Za-z0-9+/=]++(?=(?:\s|\\[rn])*+[-—=]))"
    r"|[A-Za-z0-9+/=]++)*+)"
)
# Wallet keys, which the scanner's rules omit, and tokens that they accept only at an exact length or beside
# the vendor's name. Users paste these without a label, or truncated.
_BARE_TOKEN = re.compile(
    rf"(?<![A-Za-z0-9_-])(?:(?:5[HJK]|[KL]{_BASE58}){_BASE58}{{49,50}}(?![A-Za-z0-9])"
    rf"|[xyztuvYZ]prv{_BASE58}{{60,}}+|nsec1[a-z0-9]{{50,}}+"
    r"|(?:sk|rk|gh[pousr]|github_pat|glpat|xox[abeprs]|hf|whsec)[-_][A-Za-z0-9_-]{20,}+"
    r"|AIza[A-Za-z0-9_-]{30,}+|A[KS]IA[A-Z0-9]{16}\b"
    r"|eyJ[A-Za-z0-9_-]{8,}+\.[A-Za-z0-9_-]{8,}+\.[A-Za-z0-9_-]*+)"
    r"|(?<![0-9])[0-9]{8,12}:A[A-Za-z0-9_-]{30,}+"
)
_CARD_NUMBER = re.compile(
    r"[2-6](?<![\w/=.#+-].)(?<!\d[ ,].)\d{3}"
    r"(?:\d{11,12}|(?P<gap>[ \xa0-])(?:\d{4}(?P=gap)\d{4}(?P=gap)\d{4}|\d{6}(?P=gap)\d{5}))(?!\w|[.,-]\d)"
)
# Visa, Mastercard, Mir, American Express, JCB, Discover and UnionPay.
_CARD_ISSUER = re.compile(r"(?=\d{16}\Z)(?:4|5[1-5]|2[2-7]|35|6[0245])|(?=\d{15}\Z)3[47]")


def find_known_formats(text: str) -> Iterator[Span]:
    """Yield the spans of the private keys, tokens and card numbers in `text`. They may overlap."""
    yield from (match.span() for match in _CARD_NUMBER.finditer(text) if _is_card_number(match[0]))
    if not any(map(is_random_looking, _LONG_TOKEN.findall(text))):
        return
    yield from (match.span("value") for match in _PRIVATE_KEY_BLOCK.finditer(text))
    for match in _BARE_TOKEN.finditer(text):
        if is_random_looking(match[0]) and not is_placeholder(match[0]):
            yield match.span()
    yield from _scan_text(text)


@cache
def load_scanner() -> Scanner:
    """Return the offline scanner with Kingfisher's bundled rules, which it compiles once and caches on disk."""
    return Scanner(Rules(), base64=False)


def _scan_text(text: str) -> Iterator[Span]:
    """Yield the spans of the scanner's findings in `text`."""
    data = text.encode(errors="replace")
    locations = (finding.location for finding in load_scanner().scan(data) if finding.visible)
    byte_offset = offset = 0
    for start, end in sorted((location["start_offset"], location["end_offset"]) for location in locations):
        offset += len(data[byte_offset:start].decode(errors="ignore"))
        byte_offset, value = start, data[start:end].decode(errors="ignore")
        if not is_placeholder(value):
            yield offset, offset + len(value)


def _is_card_number(candidate: str) -> bool:
    """Return whether the digits of `candidate` have an issuer's prefix and length, and a valid Luhn checksum."""
    digits = "".join(filter(str.isdigit, candidate))
    checksum = sum(sum(divmod(int(digit) << index % 2, 10)) for index, digit in enumerate(reversed(digits)))
    return checksum % 10 == 0 and bool(_CARD_ISSUER.match(digits))
