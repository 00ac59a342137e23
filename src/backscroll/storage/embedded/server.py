"""Creates, starts and stops one Postgres server. The caller ensures that only one process does so at a time."""

import asyncio
import os
import pwd
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from backscroll.core.directories import get_cache_directory
from backscroll.core.errors import BackscrollError
from backscroll.storage.embedded.binaries import ensure_postgres_binaries
from backscroll.storage.embedded.locks import POLL_INTERVAL_SECONDS, is_locked, lock_file

USER = "backscroll"
PORT = 5432
"""Only names the socket file: the server listens on no network."""

_START_TIMEOUT_SECONDS = 300
"""Recovery after a crash in mid-import can take minutes."""
_STOP_TIMEOUT_SECONDS = 10
_WAL_FILE_BYTES = 2**24

_INITDB_OPTIONS = (
    f"--username={USER}",
    "--auth-local=trust",
    "--auth-host=reject",
    "--encoding=UTF8",
    "--locale=C",
    "--locale-provider=builtin",
    "--builtin-locale=C.UTF-8",
)
_SETTINGS = {
    "listen_addresses": "",
    "port": PORT,
    # The data directory is private, and a relative path is never too long for a socket.
    "unix_socket_directories": ".",
    "unix_socket_permissions": "0700",
    "shared_buffers": "256MB",
    "work_mem": "32MB",
    "maintenance_work_mem": "512MB",
    # Containers give /dev/shm 64 MB, too little for a parallel index build.
    "dynamic_shared_memory_type": "mmap",
    "wal_level": "minimal",
    "max_wal_senders": 0,
    "max_wal_size": "2GB",
    "checkpoint_timeout": "15min",
    "random_page_cost": 1.1,
    "jit": "off",
    # Handing each read to a worker process costs more than the read, when the system has the page cached.
    "io_method": "sync",
    # Errors quote statements and values, which hold people's messages. Here "log" ranks above "error".
    "log_min_messages": "log",
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_checkpoints": "off",
}


class PostgresServer:
    """Controls the Postgres server whose data, log and lock file are in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.data_directory = directory / "data"
        self._log_file = directory / "server.log"
        self._pid_file = self.data_directory / "postmaster.pid"
        # Every Postgres process inherits this lock. Unlike a process id, it stays reliable after a reboot.
        self._liveness_lock = directory / "server.lock"

    def is_alive(self) -> bool:
        """Return whether any process of the server is running."""
        return is_locked(self._liveness_lock)

    def is_disk_full(self) -> bool:
        """Return whether the disk has less free space than one WAL segment."""
        return shutil.disk_usage(self.data_directory.parent).free < _WAL_FILE_BYTES

    async def start(self, socket_directory: Path) -> None:
        """Launch the server unless it is running, and wait until it accepts connections."""
        # The command that was stopping it has been killed.
        if self._read_status() == "stopping":
            await self.stop()
        launched = False
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while not (await _is_listening(socket_directory) and self._read_status() == "ready"):
            if not self.is_alive():
                if launched:
                    raise self.build_error("did not start")
                await self._launch_server()
                launched = True
                deadline = time.monotonic() + _START_TIMEOUT_SECONDS
            elif time.monotonic() > deadline:
                raise self.build_error("does not respond")
            await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def stop(self) -> None:
        """Stop the server with SIGINT, then with SIGQUIT after a timeout.

        Postgres can hang on SIGINT during crash recovery. SIGQUIT only costs another recovery.
        """
        for stop_signal in (signal.SIGINT, signal.SIGQUIT):
            signalled = False
            deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
            while self.is_alive() and time.monotonic() < deadline:
                # A server that was recently launched has not written its process id yet.
                if not signalled and (lines := self._read_pid_file()):
                    with suppress(ProcessLookupError):
                        os.kill(int(lines[0]), stop_signal)
                    signalled = True
                await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def _launch_server(self) -> None:
        """Spawn `postgres`, after installing it, creating the data directory and removing stale lock files."""
        bin_directory = await ensure_postgres_binaries(get_cache_directory())
        if not self.data_directory.exists():
            await self._init_data_directory(bin_directory)
        # No server is alive, but Postgres would trust these files if their process id has been reused.
        self._pid_file.unlink(missing_ok=True)
        (self.data_directory / f".s.PGSQL.{PORT}.lock").unlink(missing_ok=True)
        # Keep the previous log, which may show why the last server died.
        with suppress(FileNotFoundError):
            self._log_file.replace(self._log_file.with_name("previous.log"))
        options = [f"--{name}={value}" for name, value in _SETTINGS.items()]
        server = await self._spawn_process(bin_directory / "postgres", self.data_directory, *options)
        threading.Thread(target=server.wait, daemon=True).start()

    async def _init_data_directory(self, bin_directory: Path) -> None:
        """Run `initdb` in a staging directory, and rename that to the data directory on success."""
        staging_directory = self.data_directory.with_suffix(".new")
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir(mode=0o700)
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(staging_directory, nobody.pw_uid, nobody.pw_gid)
        initdb = await self._spawn_process(bin_directory / "initdb", staging_directory, *_INITDB_OPTIONS)
        if await asyncio.to_thread(initdb.wait):
            raise self.build_error("could not be created")
        staging_directory.rename(self.data_directory)

    async def _spawn_process(self, program: Path, data_directory: Path, *options: str) -> subprocess.Popen[bytes]:
        """Start `program` in a new session, holding the liveness lock; if root, as the owner of the data."""
        as_root = os.geteuid() == 0
        if as_root and sys.platform != "linux":
            raise BackscrollError("Postgres does not run as root: use an ordinary user, or set DATABASE_URL.")
        owner = data_directory.stat()
        async with lock_file(self._liveness_lock) as liveness_lock:
            with self._log_file.open("wb") as log:
                return subprocess.Popen(
                    # The child enters the data directory before it drops root, and then accesses it through
                    # /proc, so its user needs no access to parent directories such as /root.
                    [program, "-D", "/proc/self/cwd" if as_root else data_directory, *options],
                    cwd=data_directory,
                    user=owner.st_uid if as_root else None,
                    group=owner.st_gid if as_root else None,
                    extra_groups=[] if as_root else None,
                    env={"PATH": os.defpath, "TZ": "UTC"},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[liveness_lock.fileno()],
                    # Ctrl-C in this terminal must not reach a server that other commands use.
                    start_new_session=True,
                )

    def _read_pid_file(self) -> list[str]:
        """Return the lines of postmaster.pid, or an empty list if it does not exist."""
        try:
            return self._pid_file.read_text(errors="replace").splitlines()
        except FileNotFoundError:
            return []

    def _read_status(self) -> str:
        """Return the status line of postmaster.pid, such as "ready" or "stopping"."""
        return "".join(self._read_pid_file()[-1:]).strip()

    def build_error(self, symptom: str) -> BackscrollError:
        """Return an error that reports `symptom` with its cause from the server log."""
        lines = self._log_file.read_text(errors="replace").splitlines()
        cause = next(
            (line for line in lines if any(keyword in line for keyword in ("FATAL", "PANIC", "error"))), "no cause"
        )
        if self.is_disk_full() or "No space left" in cause:
            return BackscrollError(
                f"The embedded Postgres {symptom}, because the disk of {self.data_directory} is full: free some space."
            )
        return BackscrollError(f"The embedded Postgres {symptom} ({cause.strip()}). Its log is {self._log_file}")


async def _is_listening(socket_directory: Path) -> bool:
    """Return whether the server's Unix socket in `socket_directory` accepts a connection."""
    try:
        _, writer = await asyncio.open_unix_connection(socket_directory / f".s.PGSQL.{PORT}")
    except FileNotFoundError, ConnectionError:
        return False
    writer.close()
    return True
