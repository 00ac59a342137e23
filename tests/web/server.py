"""An HTTP API client, and a `backscroll web` subprocess."""

import hmac
import http.client
import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from tests.bot.process import BACKSCROLL_EXECUTABLE


@dataclass
class ApiClient:
    """Calls the API on a loopback port with one Authorization header."""

    port: int
    authorization: str = ""

    def send_request(self, method, path, body=None, **headers):
        """Send a request and return the response, with its decoded body in `text`."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request(method, path, content, {"Authorization": self.authorization} | headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def __call__(self, method, path, body=None):
        """Request /api/`path`, assert status 200 and return the JSON body."""
        response = self.send_request(method, f"/api/{path}", body)
        assert response.status == 200, response.text
        return json.loads(response.text)

    def request_error(self, method, path, body=None):
        """Request /api/`path` and return the (HTTP status, error code)."""
        response = self.send_request(method, f"/api/{path}", body)
        return response.status, json.loads(response.text).get("code")


def sign_init_data(user, bot_token, age_seconds=0):
    """Return Mini App init data for `user`, signed as Telegram does and backdated by `age_seconds`."""
    fields = {"auth_date": str(int(time.time() - age_seconds)), "query_id": "AAE", "signature": "c2ln"}
    fields["user"] = json.dumps(user.to_json(), ensure_ascii=False)
    secret_key = hmac.digest(b"WebAppData", bot_token.encode(), "sha256")
    data_check_string = "\n".join(sorted(f"{name}={value}" for name, value in fields.items()))
    return urlencode(
        fields | {"hash": hmac.digest(secret_key, data_check_string.encode(), "sha256").hex()}, quote_via=quote
    )


@contextmanager
def run_web_server(settings):
    """Run `backscroll web` and yield the login URL that it prints."""
    command = [BACKSCROLL_EXECUTABLE, "web", "--port", "0"]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            login_url = process.stdout.readline().strip()
            log.seek(0)
            assert login_url, log.read()
            yield login_url
        finally:
            process.terminate()
