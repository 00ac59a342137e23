"""The dedicated Postgres server and bot processes of a fault run."""

import asyncio
import os
import signal
import subprocess
import sys
import time

import asyncpg

from backscroll.core.settings import Settings
from backscroll.storage.embedded.server import PORT, USER, PostgresServer
from tests.bot.process import wait_until
from tests.faults.webhook import find_free_port

_STARTED_LOG_TEXT = " has started"


class RestartablePostgres:
    """A Postgres server that can be restarted with a signal. As a context manager, starts and stops it."""

    def __init__(self, directory):
        directory.mkdir()
        self._directory, self._server = directory, PostgresServer(directory)
        self._earlier_log = ""
        self._loop, self._connections = asyncio.new_event_loop(), {}

    def __enter__(self):
        self._start()
        return self

    def __exit__(self, *_):
        self.disconnect()
        self._loop.run_until_complete(self._server.stop())
        self._loop.close()

    @property
    def log(self):
        return self._earlier_log + (self._directory / "server.log").read_text(errors="replace")

    def get_url(self, database):
        """Return the connection URL of `database`."""
        return f"postgresql://{USER}@/{database}?host={self._server.data_directory}&port={PORT}"

    def run_sql(self, database, query):
        """Run `query` on a cached connection to `database` and return the rows as tuples."""
        run = self._loop.run_until_complete
        if database not in self._connections:
            self._connections[database] = run(asyncpg.connect(self.get_url(database)))
        return [tuple(row) for row in run(self._connections[database].fetch(query))]

    def disconnect(self):
        """Close all cached connections."""
        while self._connections:
            self._loop.run_until_complete(self._connections.popitem()[1].close())

    def restart(self, signal_number):
        """Stop the server with `signal_number` and start it again.

        SIGINT is a fast shutdown. SIGQUIT is an immediate shutdown, which is followed by crash recovery.
        """
        self.disconnect()
        pid_file = self._server.data_directory / "postmaster.pid"
        os.kill(int(pid_file.read_text().split()[0]), signal_number)
        wait_until(lambda: not pid_file.exists(), "Postgres to stop")
        self._earlier_log = self.log
        self._start()

    def _start(self):
        """Start the server and block until it is ready."""
        self._loop.run_until_complete(self._server.start(self._server.data_directory))


class BotSupervisor:
    """Runs one bot process per command, restarts those that exit, and records unexpected exits."""

    def __init__(self, directory, commands, settings):
        self._directory, self._commands = directory, commands
        self.ports = [find_free_port() for _ in commands]
        inherited_environment = {
            name: value for name, value in os.environ.items() if name.lower() not in Settings.model_fields
        }
        self._environment = inherited_environment | settings | {"BACKSCROLL_HOME": str(directory)}
        self._processes, self._sent_signals, self._log_paths = {}, {}, {}
        self.failed_start_count = 0
        self.unexpected_exits = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._log_paths:
            process.kill()
            process.wait()

    @property
    def log(self):
        return "".join(file.read_text(errors="replace") for file in sorted(self._directory.glob("*-run.log")))

    @property
    def are_all_running(self):
        return all(
            process not in self._sent_signals and self._has_started(process) for process in self._processes.values()
        )

    def run_cli(self, *arguments, **settings):
        """Run a CLI command with `settings` as overrides and assert that it succeeds."""
        process = self.launch(arguments, **settings)
        assert process.wait() == 0, self.read_log(process)

    def read_log(self, process):
        return self._log_paths[process].read_text(errors="replace")

    def restart_with(self, **settings):
        self.stop()
        self._environment |= settings
        self.restart_exited()

    def restart_exited(self):
        """Launch each process that has exited or has not been launched yet."""
        for index, command in enumerate(self._commands):
            process = self._processes.get(index)
            if process and process.poll() is not None:
                self._record_exit(process)
            if not process or process.returncode is not None:
                self._processes[index] = self.launch(command.split(), LISTEN_PORT=str(self.ports[index]))

    def signal_processes(self, indexes, signal_number):
        """Send `signal_number` to the processes at `indexes` and record that their exit is expected."""
        for index in indexes:
            self._sent_signals[self._processes[index]] = signal_number
            self._processes[index].send_signal(signal_number)

    def suspend_process(self, index, seconds):
        """Suspend the process at `index` for `seconds`. It resumes unaware that its leases may have expired."""
        self._processes[index].send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self._processes[index].send_signal(signal.SIGCONT)

    def stop(self):
        """Terminate all processes and check their exit statuses.

        A process that is still starting gets SIGKILL: it may have no signal handler yet, and has no tasks.
        """
        for index, process in self._processes.items():
            if process not in self._sent_signals:
                self.signal_processes([index], signal.SIGTERM if self._has_started(process) else signal.SIGKILL)
        while self._processes:
            _, process = self._processes.popitem()
            try:
                process.wait(60)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            self._record_exit(process)

    def launch(self, arguments, **settings):
        log = self._directory / f"{len(self._log_paths):03}-{arguments[0]}.log"
        command = [sys.executable, "-m", "backscroll", *arguments]
        with log.open("wb") as output:
            environment = self._environment | settings
            process = subprocess.Popen(command, env=environment, cwd=self._directory, stdout=output, stderr=output)
        self._log_paths[process] = log
        return process

    def _has_started(self, process):
        """Return whether `process` has logged its startup message."""
        return _STARTED_LOG_TEXT in self.read_log(process)

    def _record_exit(self, process):
        """Record a failed start, or an exit status that does not match the signal sent to `process`."""
        sent_signal = self._sent_signals.get(process)
        if not self._has_started(process):
            self.failed_start_count += process.returncode > 0
        elif not sent_signal or process.returncode != (0 if sent_signal == signal.SIGTERM else -sent_signal):
            cause = f"after {sent_signal.name}" if sent_signal else "without a signal"
            self.unexpected_exits.append(
                f"{self._log_paths[process].name} exited {cause} with status {process.returncode}"
            )
