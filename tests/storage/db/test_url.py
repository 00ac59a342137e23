"""Parsing of DATABASE_URL, and the settings of the resulting connections."""

from urllib.parse import parse_qs, quote, urlsplit

import asyncpg
import pytest
import pytest_asyncio
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from backscroll.core.errors import BackscrollError
from backscroll.storage.db.url import create_database_engine
from backscroll.storage.embedded.lifecycle import run_embedded_postgres

pytestmark = pytest.mark.asyncio(loop_scope="module")

PASSWORD = "p@ss/w:o#r?d+ é"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def socket_directory(tmp_path_factory):
    """Yield the socket directory of a server where `member` needs a password and has `jit` on."""
    home_directory = tmp_path_factory.mktemp("home")
    async with run_embedded_postgres(home_directory, "chat") as url:
        connection = await asyncpg.connect(url)
        await connection.execute(f"CREATE ROLE member LOGIN PASSWORD '{PASSWORD}'; ALTER ROLE member SET jit = on")
        await connection.close()
        (home_directory / "postgres/data/pg_hba.conf").write_text(
            "local all member scram-sha-256\nlocal all all trust\n"
        )
    async with run_embedded_postgres(home_directory, "chat") as url:
        yield parse_qs(urlsplit(url).query)["host"][0]


async def fetch_row(url, query):
    """Return the single row of `query`, using a new engine for `url`."""
    engine = create_database_engine(url)
    try:
        async with engine.connect() as connection:
            return tuple((await connection.execute(text(query))).one())
    finally:
        await engine.dispose()


@pytest.mark.parametrize(
    "url_template",
    [
        "postgres://member:{escaped}@/chat?host={socket}",
        "postgresql://member:{raw}@/chat?host={socket}",
        "postgresql+asyncpg://member:{escaped}@{escaped_socket}:5432/chat?ssl=false",
        "postgresql+psycopg://member:{escaped}@localhost:5432/chat?host={socket}&sslmode=prefer&channel_binding=prefer",
        "postgres://member:{escaped}@/chat?host={socket}&pgbouncer=true&connection_limit=1&schema=public&supa=x",
        ' "jdbc:postgresql:///chat?host={socket}&user=member&password={escaped}&connect_timeout=10" ',
    ],
)
async def test_every_url_form_connects_with_the_session_settings(socket_directory, url_template):
    url = url_template.format(
        raw=PASSWORD, escaped=quote(PASSWORD, ""), socket=socket_directory, escaped_socket=quote(socket_directory, "")
    )
    query = "SELECT current_user, current_database(), current_setting('plan_cache_mode'), current_setting('jit')"
    assert await fetch_row(url, query) == ("member", "chat", "force_custom_plan", "off")


async def test_wrong_password_is_rejected(socket_directory):
    with pytest.raises((asyncpg.InvalidPasswordError, DBAPIError), match="password authentication failed"):
        await fetch_row(f"postgres://member:wrong@/chat?host={socket_directory}", "SELECT 1")


async def test_options_reach_the_server(socket_directory):
    url = f"postgres://backscroll@/chat?host={socket_directory}&options=-c%20search_path%3Delsewhere"
    assert await fetch_row(url, "SHOW search_path") == ("elsewhere",)


async def test_a_dead_connection_is_replaced_and_errors_hide_parameters(socket_directory):
    url = f"postgres://backscroll@/chat?host={socket_directory}"
    engine = create_database_engine(url)
    async with engine.connect() as connection:
        pid = await connection.scalar(text("SELECT pg_backend_pid()"))
    assert await fetch_row(url, f"SELECT pg_terminate_backend({pid}, 5000)") == (True,)
    async with engine.connect() as connection:
        with pytest.raises(DBAPIError, match="division by zero") as raised:
            await connection.execute(text("SELECT 1 / 0, CAST(:value AS text)"), {"value": "confidential"})
    await engine.dispose()
    assert "confidential" not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "hunter2",
        "mysql://me:hunter2@localhost/chat",
        "postgres://me:hunter2",
        "postgres://me:hunter2@localhost:port/chat",
        "postgres://me:hunter2@localhost:99999/chat",
        "postgres://me:hunter2@localhost/chat?sslmode=perhaps",
        "postgres://me@localhost/chat?port=hunter2",
    ],
)
async def test_invalid_url_is_rejected_without_leaking_its_password(url):
    with pytest.raises(BackscrollError, match="DATABASE_URL") as raised:
        create_database_engine(url)
    assert "hunter2" not in str(raised.value)
