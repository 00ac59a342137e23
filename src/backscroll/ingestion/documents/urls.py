"""Validates IP addresses and URLs for fetching (SSRF protection), and extracts links from text. No I/O."""

import re
from collections.abc import Collection
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from yarl import URL

from backscroll.ingestion.documents.sections import DocumentErrorCode, UnreadableDocumentError

Networks = Collection[IPv4Network | IPv6Network]

MAX_URL_LENGTH = 2_000
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# What some Python versions call global: protocol assignments, tunnels, documentation, and Azure's host agent.
_NON_PUBLIC_NETWORKS = [
    ip_network(network)
    for network in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16", "3fff::/20")
]
_LINK = re.compile(
    r"""(?:\bhttps?://|(?<![\w./@-])www\.)[^\s<>"«»“”\u3000-\u303f\uff00-\uffef]+""", re.IGNORECASE | re.ASCII
)
_TELEGRAM_HOSTS = ("t.me", "telegram.me", "telegram.dog")


def is_public_address(address: IPv4Address | IPv6Address) -> bool:
    """Return whether `address` is a public unicast address. A NAT64 address is judged by its IPv4 part."""
    if address in _NAT64:
        return is_public_address(IPv4Address(address.packed[-4:]))
    if isinstance(address, IPv6Address) and address not in _GLOBAL_UNICAST:
        return False
    return (
        address.is_global
        and not address.is_multicast
        and not any(address in network for network in _NON_PUBLIC_NETWORKS)
    )


def is_address_allowed(address: str, allowed_networks: Networks = ()) -> bool:
    """Return whether the IP `address` is public or in the operator's `allowed_networks`."""
    try:
        parsed = ip_address(address)
    except ValueError:
        return False
    return is_public_address(parsed) or any(parsed in network for network in allowed_networks)


def make_invalid_url_error() -> UnreadableDocumentError:
    """Return the error for a URL that is not valid http or https."""
    return UnreadableDocumentError("is not an http or https address", DocumentErrorCode.ADDRESS)


def parse_web_url(text: str, base: URL | None = None) -> URL:
    """Return `text`, resolved against `base`, as an http or https URL without its fragment.

    Raise UnreadableDocumentError if it is invalid or has credentials. Its IP address is checked on connecting.
    """
    try:
        url = URL(f"https://{text}" if not base and text.lower().startswith("www.") else text.strip())
        url = (base.join(url) if base else url).with_fragment(None)
        is_valid = url.scheme in ("http", "https") and url.host and url.port and len(str(url)) <= MAX_URL_LENGTH
    except ValueError:
        is_valid = False
    if not is_valid:
        raise make_invalid_url_error()
    if url.user or url.password:
        raise UnreadableDocumentError("holds a login, which every citation would show", DocumentErrorCode.LOGIN)
    return url


def extract_links(text: str) -> list[str]:
    """Return the distinct fetchable URLs in `text`, verbatim and in order, without Telegram's own."""
    links = (_strip_trailing_punctuation(link.split()[0][: MAX_URL_LENGTH + 1]) for link in _LINK.findall(text))
    return [link for link in dict.fromkeys(links) if _is_fetchable_link(link)]


def _strip_trailing_punctuation(link: str) -> str:
    """Return `link` without trailing punctuation and unbalanced closing brackets."""
    while link[-1] in ".,;:!?'…*" or (link[-1] in ")]" and link.count(link[-1]) > link.count("(["[link[-1] == "]"])):
        link = link[:-1]
    return link


def _is_fetchable_link(link: str) -> bool:
    """Return whether `link` is a valid web URL on a host other than Telegram's."""
    try:
        return len(link.encode()) <= MAX_URL_LENGTH and parse_web_url(link).host not in _TELEGRAM_HOSTS
    except UnreadableDocumentError:
        return False
