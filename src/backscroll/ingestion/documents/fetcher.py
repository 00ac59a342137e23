"""Fetches a page or file from a public address, within limits on size, time and redirects."""

import asyncio
import socket
from typing import Self

import aiohttp
from yarl import URL

from backscroll.core.models.documents import MAX_FILE_BYTES
from backscroll.ingestion.documents.formats import (
    RawFile,
    get_format_by_extension,
    make_too_large_error,
    make_unknown_format_error,
)
from backscroll.ingestion.documents.sections import DocumentErrorCode, UnreadableDocumentError
from backscroll.ingestion.documents.urls import Networks, is_address_allowed, make_invalid_url_error, parse_web_url

FETCH_TIMEOUT_SECONDS = 30
MAX_REDIRECTS = 5
USER_AGENT = "Backscroll"
_NOT_PUBLIC_REASON = "leads to an address that is not public"
_REDIRECT_STATUSES = (301, 302, 303, 307, 308)
_FORMAT_BY_CONTENT_TYPE = {
    "text/html": "html",
    "application/xhtml+xml": "html",
    "text/markdown": "markdown",
    "application/json": "json",
    "application/pdf": "pdf",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
}


class TransientFetchError(UnreadableDocumentError):
    """A fetch failure that may succeed on a retry."""

    def __init__(self, reason: str, code: DocumentErrorCode = DocumentErrorCode.UNREACHABLE, number: int = 0) -> None:
        super().__init__(reason, code, number)


class UrlFetcher:
    """An HTTP client that connects only to public addresses and `allowed_networks`. An async context manager."""

    def __init__(self, allowed_networks: Networks = ()) -> None:
        self._allowed_networks = allowed_networks

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(socket_factory=self._open_socket),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"Mozilla/5.0 (compatible; {USER_AGENT})"},
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def fetch(self, url: URL) -> RawFile:
        """Download `url`, following redirects, and return the file with its final URL.

        Raise TransientFetchError for a failure that can be retried, else UnreadableDocumentError.
        """
        try:
            async with asyncio.timeout(FETCH_TIMEOUT_SECONDS):
                for _ in range(MAX_REDIRECTS + 1):
                    async with self._session.get(url, allow_redirects=False) as response:
                        if response.status not in _REDIRECT_STATUSES or "Location" not in response.headers:
                            return await _read_response(url, response)
                    url = _resolve_redirect(url, response.headers["Location"])
        except TimeoutError:
            raise TransientFetchError(
                f"did not arrive within {FETCH_TIMEOUT_SECONDS} seconds", DocumentErrorCode.SLOW, FETCH_TIMEOUT_SECONDS
            ) from None
        except aiohttp.ClientConnectorError as error:
            if _NOT_PUBLIC_REASON in str(error.os_error):
                raise UnreadableDocumentError(_NOT_PUBLIC_REASON, DocumentErrorCode.PRIVATE) from None
            raise _classify_connection_error(error) from None
        except aiohttp.InvalidURL, UnicodeError:
            raise make_invalid_url_error() from None
        except aiohttp.ClientError, OSError:
            raise TransientFetchError("broke off, or sent something that is not HTTP") from None
        raise UnreadableDocumentError(f"redirects over {MAX_REDIRECTS} times", DocumentErrorCode.REDIRECTS)

    def _open_socket(self, address_info: aiohttp.AddrInfoType) -> socket.socket:
        """Return a socket for `address_info`, or raise PermissionError if its address is not allowed.

        Every connection passes here after DNS resolution, so neither redirects nor DNS rebinding bypass the
        check.
        """
        family, socket_type, protocol, _, (address, *_) = address_info
        if not is_address_allowed(str(address), self._allowed_networks):
            raise PermissionError(_NOT_PUBLIC_REASON)
        return socket.socket(family, socket_type, protocol)


def _resolve_redirect(url: URL, location: str) -> URL:
    """Return `location` resolved against `url`. Raise UnreadableDocumentError if it is not a valid web URL."""
    try:
        return parse_web_url(location, url)
    except UnreadableDocumentError as error:
        raise UnreadableDocumentError(f"redirects to something that {error}", DocumentErrorCode.REDIRECTS) from None


def _classify_connection_error(error: aiohttp.ClientConnectorError) -> TransientFetchError:
    """Return the DNS, certificate or generic fetch error that corresponds to `error`."""
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return TransientFetchError("is on a host that cannot be found", DocumentErrorCode.HOST)
    if isinstance(error, aiohttp.ClientSSLError):
        return TransientFetchError("has no valid certificate", DocumentErrorCode.CERTIFICATE)
    return TransientFetchError("cannot be reached")


async def _read_response(url: URL, response: aiohttp.ClientResponse) -> RawFile:
    """Return the body of `response` as a file. Raise UnreadableDocumentError for a bad status, format or size."""
    if response.status != 200:
        is_transient = response.status >= 500 or response.status in (408, 429)
        error_type = TransientFetchError if is_transient else UnreadableDocumentError
        raise error_type(f"answers with status {response.status}", DocumentErrorCode.STATUS, response.status)
    name = url.name or url.parent.name or url.host or ""
    if not (file_format := _detect_format(response.content_type, name)):
        raise make_unknown_format_error()
    if (response.content_length or 0) > MAX_FILE_BYTES:
        raise make_too_large_error()
    data = bytearray()
    # Counted after decompression.
    async for chunk in response.content.iter_chunked(2**16):
        data += chunk
        if len(data) > MAX_FILE_BYTES:
            raise make_too_large_error()
    return RawFile(name, bytes(data), file_format, str(url), response.charset)


def _detect_format(content_type: str, name: str) -> str | None:
    """Return the format for `content_type`, else for the file `name`, or None.

    Servers label many files as plain text or binary, so the extension overrides those types.
    """
    return (
        _FORMAT_BY_CONTENT_TYPE.get(content_type)
        or get_format_by_extension(name)
        or ("text" if content_type == "text/plain" else None)
    )
