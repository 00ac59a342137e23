"""Drops the tracebacks that the database libraries log for a lost connection, which the caller reports itself."""

import logging

import asyncpg

_LOGGER_NAMES = ("asyncio", "sqlalchemy.pool.impl.AsyncAdaptedQueuePool")


def suppress_lost_connection_logs() -> None:
    """Install the log filter. Calling this again changes nothing."""
    for name in _LOGGER_NAMES:
        logging.getLogger(name).addFilter(_should_log)


def _should_log(record: logging.LogRecord) -> bool:
    """Return False for a failure to close a discarded connection, or an unawaited future of a lost one."""
    message, error = str(record.msg), record.exc_info and record.exc_info[1]
    is_orphaned_future = "never retrieved" in message and isinstance(error, asyncpg.ConnectionDoesNotExistError)
    return not (is_orphaned_future or message.startswith("Exception closing connection"))
