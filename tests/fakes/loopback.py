"""A JSON API on loopback, served from a background thread, for the fake model providers."""

import json
import re
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class RecordedRequest:
    """A request that a fake server received: its path and JSON body."""

    path: str
    body: dict

    @property
    def prompt(self):
        """The content of all chat messages, joined by newlines."""
        return "\n".join(message["content"] for message in self.body.get("messages", ()))

    @property
    def data(self):
        """The JSON value at the start of the prompt's last message."""
        return json.JSONDecoder().raw_decode(self.body["messages"][-1]["content"])[0]


@dataclass(frozen=True)
class FakeResponse:
    """An HTTP response for a fake server to send."""

    status: int = 200
    body: object = None
    """Sent as JSON, unless it is bytes."""
    content_type: str = "application/json"


HANG = object()
"""Fault: no response until the fake server stops."""
DISCONNECT = object()
"""Fault: the connection closes without a response."""
MALFORMED_RESPONSE = FakeResponse(200, b"<html>Welcome</html>", "text/html")


class LoopbackServer(ThreadingHTTPServer):
    """A threading HTTP server with a listen backlog large enough for concurrent clients."""

    request_queue_size = 256


def split_words(text):
    """Return the lowercase words of `text`."""
    return re.findall(r"\w+", text.lower())


class FakeApiServer:
    """Base class of the fake JSON APIs; a context manager that records `requests`.

    `faults` are served first, one per request; then `outage`, to every request while it is set. Without either,
    `inject_fault(request)` may return a fault.
    """

    base_path = ""

    def __init__(self):
        self.requests = []
        self.faults = deque()
        self.outage = None
        self.inject_fault = lambda request: None
        self._closing = threading.Event()

    def respond(self, request, api_key):
        """Return the API's normal response to `request`."""
        raise NotImplementedError

    def __enter__(self):
        self._server = LoopbackServer(("127.0.0.1", 0), _JsonHandler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}{self.base_path}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def handle_request(self, request, api_key):
        """Record `request` and return a fault, if one applies, or the normal response."""
        self.requests.append(request)
        fault = self.faults.popleft() if self.faults else self.outage
        response = fault or self.inject_fault(request) or self.respond(request, api_key)
        if response is HANG:
            self._closing.wait()
        return response


class QuietHandler(BaseHTTPRequestHandler):
    """A request handler that logs nothing and ignores client disconnects."""

    def handle(self):
        # Tests kill the bot in the middle of requests.
        with suppress(ConnectionError):
            super().handle()

    def write_response(self, response):
        """Write `response`, or close the connection if it is HANG or DISCONNECT."""
        if response in (HANG, DISCONNECT):
            self.close_connection = True
            return
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response(response.status)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _JsonHandler(QuietHandler):
    """Passes each POST request's JSON body and bearer token to the fake server."""

    def do_POST(self):
        content_length = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(content_length)) < content_length:
            return
        request = RecordedRequest(self.path, json.loads(body))
        self.write_response(
            self.server.fake.handle_request(request, self.headers.get("Authorization", "").removeprefix("Bearer "))
        )
