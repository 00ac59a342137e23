"""Lifecycle of the embedded Postgres server."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys

import asyncpg
import pytest

from backscroll.core.errors import BackscrollError
from backscroll.storage.embedded import server as postgres_server
from backscroll.storage.embedded.lifecycle import run_embedded_postgres
from backscroll.storage.embedded.locks import lock_file

CLIENT_SCRIPT = """
import asyncio, pathlib, sys
from backscroll.storage.embedded.lifecycle import run_embedded_postgres

async def main():
    async with run_embedded_postgres(pathlib.Path(sys.argv[1])) as url:
        print(url, flush=True)
        await asyncio.sleep(120)

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Return a long home path with special characters, inside a directory with mode 0700."""
    private_directory = tmp_path_factory.mktemp("closed")
    private_directory.chmod(0o700)
    return private_directory / ("a long, awkward: путь " * 5).strip()


@pytest.fixture
def start_client():
    """Yield a function that starts a subprocess using the embedded server; interrupt them all on teardown."""
    processes = []

    def start_process(home):
        arguments = [sys.executable, "-c", CLIENT_SCRIPT, home]
        processes.append(
            subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)
        )
        return processes[-1]

    yield start_process
    for process in processes:
        process.send_signal(signal.SIGINT)
        process.communicate()


async def fetch_value(url, query):
    """Return the first column of the first row of `query`."""
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(query)
    finally:
        await connection.close()


def get_pid_file(home):
    """Return the path of postmaster.pid under `home`."""
    return home / "postgres" / "data" / "postmaster.pid"


async def test_two_first_starts_share_one_server_after_an_interrupted_creation(tmp_path, start_client):
    (tmp_path / "postgres" / "data.new" / "base").mkdir(parents=True)
    processes = [start_client(tmp_path), start_client(tmp_path)]
    urls = [process.stdout.readline().decode().strip() for process in processes]
    assert len({await fetch_value(url, "SELECT pg_postmaster_start_time()") for url in urls}) == 1


async def test_data_persists_across_restarts_and_directories_stay_private(home):
    async with run_embedded_postgres(home, 'odd "name"') as url:
        await fetch_value(url, "CREATE EXTENSION vector")
        await fetch_value(url, "CREATE TABLE kept AS SELECT lower('ПРИВЕТ') AS word, '[1,2]'::halfvec AS vector")
        assert await fetch_value(url, "SHOW listen_addresses") == ""
    assert not get_pid_file(home).exists()
    async with run_embedded_postgres(home, 'odd "name"') as url:
        assert await fetch_value(url, "SELECT word FROM kept") == "привет"
    assert {directory.stat().st_mode & 0o777 for directory in (home.parent, home, home / "postgres")} == {0o700}


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
async def test_server_runs_until_its_last_client_exits(home, start_client, signal_number):
    first_client = start_client(home)
    assert first_client.stdout.readline()
    async with run_embedded_postgres(home) as url:
        os.killpg(first_client.pid, signal_number)
        await asyncio.to_thread(first_client.wait)
        assert await fetch_value(url, "SELECT 1") == 1
    assert not get_pid_file(home).exists()


async def test_killed_server_is_replaced_even_if_its_pid_is_reused(home):
    async with run_embedded_postgres(home):
        pid, rest = get_pid_file(home).read_text().split("\n", 1)
        os.kill(int(pid), signal.SIGKILL)
        get_pid_file(home).write_text(f"{os.getpid()}\n{rest}")
        async with run_embedded_postgres(home) as url:
            assert await fetch_value(url, "SELECT 1") == 1


async def test_failed_statements_are_not_logged(home):
    async with run_embedded_postgres(home) as url:
        with pytest.raises(asyncpg.DataError, match="confidential"):
            await fetch_value(url, "SELECT 'confidential'::integer")
    log = (home / "postgres" / "server.log").read_text()
    assert "ready to accept connections" in log
    assert "confidential" not in log


async def test_home_that_is_a_file_is_rejected_with_the_fix(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BackscrollError, match="Set BACKSCROLL_HOME"):
        async with run_embedded_postgres(tmp_path / "file"):
            pass


async def test_running_client_restarts_a_crashed_server(home):
    async with run_embedded_postgres(home) as url:
        await fetch_value(url, "CREATE TABLE survivor AS SELECT 7 AS number")
        crashed_pid = get_pid_file(home).read_text().split()[0]
        os.kill(int(crashed_pid), signal.SIGKILL)
        async with asyncio.timeout(60):
            while not (number := await try_fetch_value(url, "SELECT number FROM survivor")):
                await asyncio.sleep(0.05)
        assert number == 7
        assert get_pid_file(home).read_text().split()[0] != crashed_pid
    assert not get_pid_file(home).exists()


async def try_fetch_value(url, query):
    """Return the value of `query`, or None on a connection or Postgres error."""
    with contextlib.suppress(OSError, asyncpg.PostgresError):
        return await fetch_value(url, query)


async def test_server_that_hangs_on_shutdown_receives_sigquit(tmp_path, monkeypatch):
    monkeypatch.setattr(postgres_server, "_STOP_TIMEOUT_SECONDS", 0.5)
    server = postgres_server.PostgresServer(tmp_path)
    server.data_directory.mkdir()
    async with lock_file(tmp_path / "server.lock") as lock_handle:
        hung_process = subprocess.Popen(
            ["sleep", "60"],
            pass_fds=[lock_handle.fileno()],
            preexec_fn=lambda: (
                signal.signal(signal.SIGINT, signal.SIG_IGN),
                signal.signal(signal.SIGQUIT, signal.SIG_DFL),
            ),
        )
    (server.data_directory / "postmaster.pid").write_text(f"{hung_process.pid}\nstopping\n")
    await server.stop()
    assert hung_process.wait(30) == -signal.SIGQUIT


@pytest.fixture
def small_disk(tmp_path):
    """Yield a 120 MB tmpfs mount, or skip the test if mounting is not permitted."""
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=120m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("mounting a disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


async def test_full_disk_is_reported_and_loses_no_data(small_disk):
    async with run_embedded_postgres(small_disk) as url:
        await fetch_value(url, "CREATE TABLE kept AS SELECT 7 AS number")
    with contextlib.suppress(OSError), (small_disk / "filler").open("wb", buffering=0) as filler_file:
        while True:
            filler_file.write(bytes(2**20))
    with pytest.raises(BackscrollError, match="is full: free"):
        async with run_embedded_postgres(small_disk):
            pass
    (small_disk / "filler").unlink()
    async with run_embedded_postgres(small_disk) as url:
        assert await fetch_value(url, "SELECT number FROM kept") == 7
