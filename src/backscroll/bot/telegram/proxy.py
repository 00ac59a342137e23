"""Chooses the proxy for the Bot API from the environment."""

from urllib.request import getproxies_environment, proxy_bypass

from yarl import URL

from backscroll.core.errors import BackscrollError


def find_proxy(api_url: str) -> URL | None:
    """Return HTTPS_PROXY or HTTP_PROXY, by the scheme of `api_url`, or None if it is unset or NO_PROXY applies."""
    target = URL(api_url)
    address = getproxies_environment().get(target.scheme, "").strip()
    if not address or proxy_bypass(f"{target.host_subcomponent}:{target.port}"):
        return None
    # The value stays out of the message, because it may hold a password.
    error = BackscrollError(f"{target.scheme.upper()}_PROXY must name an HTTP proxy, such as http://host:3128.")
    try:
        proxy = URL(address if "://" in address else f"http://{address}")
    except ValueError:
        raise error from None
    if proxy.scheme not in ("http", "https") or not proxy.host:
        raise error
    return proxy
