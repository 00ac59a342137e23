"""`backscroll doctor`, against fake services."""

import asyncio
import shutil
from types import SimpleNamespace

import pytest

from backscroll.cli.commands import doctor as doctor_module
from backscroll.core.errors import BackscrollError
from backscroll.providers.local import download
from backscroll.providers.rerankers.local import MODEL
from backscroll.storage.chats.groups import update_group
from tests.chat_builders import create_chat, make_message
from tests.cli.test_commands import run_cli
from tests.database_samples import dump_database, execute_sql
from tests.fakes.cohere import FakeCohere
from tests.fakes.openai import NO_QUOTA, FakeOpenAI
from tests.fakes.telegram import FakeTelegram

pytestmark = pytest.mark.usefixtures("free_disk_space")


@pytest.fixture
def free_disk_space(monkeypatch):
    """Make `shutil.disk_usage` report 10 GB free."""
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**10))


@pytest.fixture
def services(database_url, monkeypatch):
    """Configure fake Telegram, OpenAI and Cohere servers in the environment, and yield the first two."""
    with FakeTelegram() as telegram, FakeOpenAI(lambda _: "OK") as openai, FakeCohere() as cohere:
        environment = {"BOT_TOKEN": telegram.token, "TELEGRAM_API_URL": telegram.url, "DATABASE_URL": database_url}
        environment |= openai.environment | cohere.environment | {"EMBEDDING_MODEL": "openai:text-embedding-3-small"}
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        yield SimpleNamespace(telegram=telegram, openai=openai)


@pytest.fixture
def run_doctor(capsys, monkeypatch):
    """Return a function that runs the doctor and returns the message of each failed check, by name."""

    async def get_failures(**environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        (outcome,) = await asyncio.gather(doctor_module.run_doctor(), return_exceptions=True)
        output = capsys.readouterr().out
        failed = {line[6:22].strip(): line[22:] for line in output.splitlines() if line.startswith("FAIL")}
        assert isinstance(outcome, BackscrollError) if failed else outcome is None
        assert "hunter2" not in output
        return failed

    return get_failures


async def test_healthy_installation_passes_and_nothing_is_changed(services, database_url, run_doctor):
    before = await dump_database(database_url)
    assert await run_doctor() == {}
    assert await dump_database(database_url) == before
    assert (len(services.openai.chat_requests), len(services.openai.embedded_texts)) == (1, 1)
    assert len(services.telegram.calls) == len(services.telegram.get_calls("getMe"))


def test_before_the_first_start_it_asks_for_a_token_and_creates_nothing(tmp_path):
    result = run_cli("doctor", BACKSCROLL_HOME=str(tmp_path / "home"))
    assert result.returncode == 1
    assert "@BotFather" in result.stdout
    assert len(result.stdout.splitlines()) == 8
    assert not list(tmp_path.iterdir())


async def test_each_invalid_secret_is_reported_and_none_is_printed(services, database_url, run_doctor):
    failed = await run_doctor(
        BOT_TOKEN="4242:hunter2",
        OPENAI_API_KEY="sk-hunter2",
        COHERE_API_KEY="co-hunter2",
        DATABASE_URL=database_url.replace("backscroll@", "stranger:hunter2@"),
    )
    fixes = {"Token": "BOT_TOKEN", "Database": "DATABASE_URL", "Reranking": "COHERE_API_KEY"}
    fixes |= {"Embedding": "OPENAI_API_KEY", "Language model": "OPENAI_API_KEY"}
    assert failed.keys() == fixes.keys()
    assert all(fix in failed[check] for check, fix in fixes.items())


async def test_an_exhausted_quota_and_a_full_disk_fail(services, run_doctor, monkeypatch):
    services.openai.outage = NO_QUOTA
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5 * 10**6))
    failed = await run_doctor()
    assert "billing" in failed["Language model"]
    assert "Only 5 MB" in failed["Disk"]


async def test_privacy_mode_fails_only_where_it_blocks_the_bot(services, database, run_doctor):
    services.telegram.privacy_mode = True
    chat = await create_chat(database, [make_message(1, "Ana", "Hello")])
    for is_admin in (True, False):
        async with database.transaction() as tx:
            await update_group(tx, chat.key, present=True, owner_agreed=True, reads_all=False, bot_is_admin=is_admin)
        failed = await run_doctor()
        assert failed == {} if is_admin else "'Gardeners'. Make it an admin" in failed["Privacy mode"]


@pytest.mark.parametrize(("version", "fix"), [("0005", "backscroll migrate"), ("9999", "upgrade Backscroll")])
async def test_a_schema_that_is_older_or_newer_fails(services, database_url, run_doctor, version, fix):
    await execute_sql(database_url, f"UPDATE alembic_version SET version_num = '{version}'")
    assert fix in (await run_doctor())["Schema"]


async def test_missing_model_is_not_downloaded_and_a_corrupt_one_fails(services, run_doctor, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "get_cache_directory", lambda: tmp_path)
    assert await run_doctor(COHERE_API_KEY="") == {}
    assert not list(tmp_path.iterdir())
    (directory := download.get_model_directory(MODEL)).mkdir(parents=True)
    assert f"delete {directory}" in (await run_doctor())["Reranking"]
