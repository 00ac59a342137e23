"""The fake Bot API has no TLS, so its https:// address works only through the proxy."""

import json
from base64 import b64encode
from urllib.parse import urlsplit

import pytest

from tests.bot.process import BotProcess
from tests.chat_builders import make_export, make_export_record
from tests.cli.test_commands import assert_one_line_error, run_cli
from tests.fakes.cohere import FakeCohere
from tests.fakes.openai import FakeOpenAI
from tests.fakes.proxy import serve_proxy
from tests.fakes.telegram import FakeTelegram


@pytest.fixture
def telegram(monkeypatch, tmp_path):
    """Yield a fake Telegram server, configured with an https:// URL and no proxy variables."""
    monkeypatch.chdir(tmp_path)
    for name in ("HTTPS_PROXY", "NO_PROXY", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with FakeTelegram() as telegram:
        monkeypatch.setenv("BOT_TOKEN", telegram.token)
        monkeypatch.setenv("TELEGRAM_API_URL", telegram.url.replace("http:", "https:"))
        yield telegram


@pytest.fixture
def proxy(telegram, monkeypatch, tmp_path):
    """Yield a proxy to `telegram` whose CA the bot trusts."""
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    with serve_proxy(urlsplit(telegram.url).port, tmp_path / "authority.pem") as proxy:
        yield proxy


def test_calls_and_downloads_use_the_proxy_that_the_env_file_names(telegram, proxy, database_url, tmp_path):
    (tmp_path / ".env").write_text(f"HTTPS_PROXY=http://ana:hunter2@{proxy.address}\n")
    admin = telegram.create_user("Ana")
    with FakeOpenAI() as openai, FakeCohere() as cohere:
        settings = openai.environment | cohere.environment | {"EMBEDDING_MODEL": "openai:text-embedding-3-small"}
        settings |= {"TELEGRAM_API_URL": telegram.url.replace("http:", "https:"), "OWNER_IDS": admin.id}
        with BotProcess(telegram, database_url, **settings) as bot:
            group = bot.join_group("Gardeners", admin)
            content = make_export([make_export_record(900, "Ben", "sent through the tunnel")], id=-group.id - 10**12)
            progress = admin.send_file("result.json", json.dumps(content).encode())
            bot.wait_until_idle()
            # The bot sends this only after it has read the file.
            assert "paid service" in progress.text
            assert "hunter2" not in bot.log
    assert b"GET /file/bot" in b"".join(proxy.transcript)
    assert all(b64encode(b"ana:hunter2").decode() in request for request in proxy.requests)


def test_no_proxy_exempts_a_host(proxy, tmp_path):
    (tmp_path / ".env").write_text("NO_PROXY=intranet.invalid,127.0.0.1\n")
    assert_one_line_error(run_cli("run", https_proxy=proxy.address), "Telegram cannot be reached")
    assert proxy.requests == []


def test_a_proxy_of_another_protocol_is_rejected_rather_than_bypassed(proxy):
    result = run_cli("run", HTTPS_PROXY=f"socks5://ana:hunter2@{proxy.address}")
    assert_one_line_error(result, "HTTPS_PROXY must name an HTTP proxy")
    assert "hunter2" not in result.stderr
