"""Cluster membership by heartbeat and lease, and leader election: the oldest process runs the singleton jobs."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from typing import Any

from backscroll.bot.errors import format_error
from backscroll.storage.db.database import Database
from backscroll.storage.queue.processes import LEASE_SECONDS, ProcessInfo, ProcessLease

log = logging.getLogger(__name__)

_HEARTBEAT_INTERVAL_SECONDS = 1
_HEARTBEAT_TIMEOUT_SECONDS = 5
_CLUSTER_POLL_SECONDS = 0.2
_SINGLE_PROCESS_POLL_SECONDS = 2


class LeaseExpiredError(Exception):
    """This process's lease expired, and other processes have taken over its work."""


class ClusterMembership:
    """This process's membership among the processes that share its database."""

    def __init__(self, database: Database, *, receives_updates: bool) -> None:
        self.receives_updates = receives_updates
        self.is_stopping = self.is_lease_expired = self._is_failing = False
        self._database = database
        self._lease = ProcessLease(database, receives_updates=receives_updates)
        self._active_processes: Sequence[ProcessInfo] = ()
        self._last_heartbeat_at = -float("inf")
        self._changed = asyncio.Condition()

    @property
    def process_id(self) -> int:
        return self._lease.id

    @property
    def process_count(self) -> int:
        return len(self._active_processes)

    @property
    def has_recent_heartbeat(self) -> bool:
        return time.monotonic() - self._last_heartbeat_at < _HEARTBEAT_TIMEOUT_SECONDS

    def is_leader(self) -> bool:
        """Return whether this is the oldest active process."""
        return any(process.id == self.process_id for process in self._active_processes[:1])

    def is_receiver_leader(self) -> bool:
        """Return whether this is the oldest active process among those that receive updates."""
        receiver_ids = [process.id for process in self._active_processes if process.receives_updates]
        return self.process_id in receiver_ids[:1]

    @contextlib.asynccontextmanager
    async def join(self) -> AsyncIterator[None]:
        """Register this process and send heartbeats within the context.

        Each call gets a new process id, so that leases claimed earlier are not taken for its own.
        """
        self._lease = ProcessLease(self._database, receives_updates=self.receives_updates)
        self.is_lease_expired = False
        heartbeat_task = None
        try:
            while not (
                await self._try_database_call(self._lease.register_process)
                and await self._try_database_call(self._send_heartbeat)
            ):
                await asyncio.sleep(_HEARTBEAT_INTERVAL_SECONDS)
            heartbeat_task = asyncio.create_task(self._run_heartbeat_loop())
            yield
        finally:
            if heartbeat_task:
                heartbeat_task.cancel()
                await asyncio.wait([heartbeat_task])
            await self._try_database_call(self._lease.deregister_process)
            await self._lease.close_connection()

    async def watch_lease(self) -> None:
        """Wait until the lease expires, then raise LeaseExpiredError.

        Cancellation marks this process as stopping, so that others can take over before it exits.
        """
        try:
            await self._wait_until(lambda: self.is_lease_expired)
        except asyncio.CancelledError:
            self.is_stopping = True
            raise
        raise LeaseExpiredError

    async def run_while(self, condition: Callable[[], bool], job: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Start `job` each time `condition` becomes true, and cancel it when it becomes false. Never returns."""
        while True:
            await self._wait_until(condition)
            async with asyncio.TaskGroup() as task_group:
                job_task = task_group.create_task(job())
                await self._wait_until(lambda: not condition())
                job_task.cancel()

    async def wait_for_work(self, event: asyncio.Event) -> None:
        """Wait for `event` or one poll interval. Work stored by other processes sets no event, so it is polled."""
        poll_seconds = _CLUSTER_POLL_SECONDS if self.process_count > 1 else _SINGLE_PROCESS_POLL_SECONDS
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(poll_seconds):
                await event.wait()

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        """Wait until `condition` is true, re-evaluating it after each heartbeat."""
        async with self._changed:
            await self._changed.wait_for(condition)

    async def _run_heartbeat_loop(self) -> None:
        """Send heartbeats until cancelled; give up leadership after LEASE_SECONDS without a successful one."""
        while True:
            await asyncio.sleep(_HEARTBEAT_INTERVAL_SECONDS)
            if (
                not await self._try_database_call(self._send_heartbeat)
                and time.monotonic() - self._last_heartbeat_at > LEASE_SECONDS
            ):
                # This process alone may be partitioned, in which case another one is the leader by now.
                self._active_processes = ()
            async with self._changed:
                self._changed.notify_all()

    async def _send_heartbeat(self) -> None:
        """Renew the lease and refresh the list of active processes."""
        running = await self._lease.send_heartbeat(is_stopping=self.is_stopping)
        self.is_lease_expired = all(process.id != self.process_id for process in running)
        self._active_processes = [process for process in running if not process.is_stopping]
        self._last_heartbeat_at = time.monotonic()

    async def _try_database_call(self, call: Callable[[], Awaitable[None]]) -> bool:
        """Await `call` with a timeout; return whether it succeeded. Log only changes between success and failure."""
        try:
            async with asyncio.timeout(_HEARTBEAT_TIMEOUT_SECONDS):
                await call()
        except Exception as error:
            if not self._is_failing:
                log.warning("Heartbeat failed; retrying every second: %s", format_error(error))
            self._is_failing = True
            await self._lease.close_connection()
            return False
        if self._is_failing:
            log.info("Heartbeat restored.")
        self._is_failing = False
        return True
