"""A fake website on loopback."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def make_article(title, *paragraphs, links=()):
    """Return an HTML page with `paragraphs` in its article and `links` in its navigation."""
    navigation = "".join(f'<a href="{link}">Menu</a>' for link in links)
    body = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
    return (
        f"<html><head><title>{title}</title></head><body><nav>{navigation}</nav><article>{body}</article></body></html>"
    )


class FakeWebsite:
    """`pages` maps a path to HTML, to (status, headers, bytes), or to a function that receives the handler."""

    def __init__(self, host="127.0.0.1"):
        self.pages, self.requests, self.closing = {}, [], threading.Event()
        self._server = ThreadingHTTPServer((host, 0), _PageHandler)
        self._server.site = self
        self.url = f"http://{host}:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


class _PageHandler(BaseHTTPRequestHandler):
    """Records each requested path and serves its page, or 404."""

    def do_GET(self):
        site = self.server.site
        site.requests.append(self.path)
        with suppress(ConnectionError):
            page = site.pages.get(self.path, (404, {}, b""))
            if page := page(self) if callable(page) else page:
                status, headers, body = (
                    (200, {"Content-Type": "text/html"}, page.encode()) if isinstance(page, str) else page
                )
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

    def log_message(self, *_):
        pass
