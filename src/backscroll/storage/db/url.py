"""Creates an engine from a Postgres URL, accepting the variants that hosting providers use."""

import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode
from uuid import uuid4

from sqlalchemy import Connection, event
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from backscroll.core.errors import BackscrollError

_HOST = r"(?:\[[0-9a-f:.]+\]|[\w.%-]*)(?::\d{1,5})?"
# Users paste passwords unescaped, so the password runs to the last @ before the parameters.
_URL = re.compile(
    r"(?:jdbc:)?postgres(?:ql)?(?:\+\w+)?://"
    r"(?:(?P<user>[^:/?]*)(?::(?P<password>(?:(?!\?\w+=).)*))?@)?"
    rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?:/(?P<database>[^?@]*))?(?:\?(?P<query>.*))?",
    re.IGNORECASE,
)
# asyncpg would send any other parameter to the server as a setting, which the server would reject.
_SUPPORTED_PARAMETERS = {
    *("host", "port", "user", "password", "passfile", "dbname", "options", "application_name", "target_session_attrs"),
    *("sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword", "sslcrl", "sslnegotiation"),
}
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_SSL_SYNONYMS = {"true": "require", "1": "require", "no-verify": "require", "false": "disable", "0": "disable"}
_POOLER_HOST = re.compile(r"pooler|pgbouncer|:6432$|:6543$")
_CONNECT_TIMEOUT_SECONDS = 15

IN_USE_LOCK = 0x6261636C
"""An advisory lock that every connection holds shared.

A restore takes it exclusively, to detect other clients and to block new ones until it ends.
"""

# A generic plan ignores the partial indexes of large chats, and compiling a query takes longer than running it.
_PLANNER_SETTINGS_SQL = (
    "SELECT set_config('plan_cache_mode', 'force_custom_plan', {local}), set_config('jit', 'off', {local})"
)
_SESSION_INIT_SQL = f"{_PLANNER_SETTINGS_SQL.format(local='false')}, pg_advisory_lock_shared({IN_USE_LOCK})"
_TRANSACTION_INIT_SQL = f"{_PLANNER_SETTINGS_SQL.format(local='true')}, pg_advisory_xact_lock_shared({IN_USE_LOCK})"


def create_database_engine(url: str) -> AsyncEngine:
    """Return an engine for `url`, which connects on first use. Raise BackscrollError if `url` is invalid."""
    url_match = _URL.fullmatch(url.strip().strip("'\""))
    if not url_match or any(int(port) > 65535 for port in re.findall(r":(\d+)(?:,|$)", url_match["hosts"])):
        raise BackscrollError("DATABASE_URL must look like postgresql://user:password@host:5432/database")
    parameters = dict(parse_qsl(url_match["query"] or ""))
    arguments = _build_connect_arguments(url_match, parameters)
    is_pooled = parameters.get("pgbouncer", "").lower() in ("true", "1") or bool(
        _POOLER_HOST.search(url_match["hosts"])
    )
    if is_pooled:
        # Behind a pooler each transaction may get another server connection, with other prepared statements.
        arguments |= {
            "statement_cache_size": 0,
            "prepared_statement_cache_size": 0,
            "prepared_statement_name_func": lambda: f"backscroll_{uuid4().hex}",
        }
    engine = create_async_engine(
        "postgresql+asyncpg://", connect_args=arguments, hide_parameters=True, pool_pre_ping=True
    )
    if is_pooled:
        event.listen(engine.sync_engine, "begin", _init_transaction)
    else:
        event.listen(engine.sync_engine, "connect", _init_session)
    return engine


def _build_connect_arguments(url_match: re.Match[str], parameters: dict[str, str]) -> dict[str, Any]:
    """Return asyncpg's connect arguments (DSN, timeout, SSL context) for the parsed URL and its `parameters`."""
    dsn_parameters = {name: value for name, value in parameters.items() if name in _SUPPORTED_PARAMETERS}
    dsn_parameters |= {name: unquote(url_match[name]) for name in ("user", "password") if url_match[name]}
    if not re.fullmatch(r"[\d,]*", dsn_parameters.get("port", "")):
        raise BackscrollError("The port in DATABASE_URL must be a number.")
    if mode := parameters.get("sslmode", parameters.get("ssl", "")).lower():
        dsn_parameters["sslmode"] = _SSL_SYNONYMS.get(mode, mode)
        if dsn_parameters["sslmode"] not in _SSL_MODES:
            raise BackscrollError(f"The sslmode in DATABASE_URL must be one of {', '.join(_SSL_MODES)}.")
    arguments: dict[str, Any] = {"timeout": _CONNECT_TIMEOUT_SECONDS}
    if _should_use_system_certificates(dsn_parameters):
        dsn_parameters.pop("sslrootcert", None)
        arguments["ssl"] = ssl.create_default_context()
    # As in libpq, a host among the parameters wins.
    hosts = "" if "host" in dsn_parameters else url_match["hosts"]
    if "host" in dsn_parameters and (port := re.search(r":(\d+)$", url_match["hosts"])):
        dsn_parameters.setdefault("port", port[1])
    database = f"/{quote(unquote(url_match['database']), safe='')}" if url_match["database"] else ""
    return arguments | {"dsn": f"postgresql://{hosts}{database}?{urlencode(dsn_parameters)}"}


def _should_use_system_certificates(parameters: dict[str, str]) -> bool:
    """Return whether the server's certificate is to be verified against the system CA store."""
    if "sslrootcert" in parameters:
        return parameters["sslrootcert"] == "system"
    return parameters.get("sslmode") == "verify-full" and not Path("~/.postgresql/root.crt").expanduser().exists()


def _init_session(connection: Any, _record: object) -> None:
    """Apply the planner settings and take IN_USE_LOCK for the lifetime of a new connection."""
    # Not as start-up parameters, which a pooler that we failed to detect would reject.
    connection.run_async(lambda driver: driver.execute(_SESSION_INIT_SQL))


def _init_transaction(connection: Connection) -> None:
    """Apply the planner settings and take IN_USE_LOCK for one transaction, as needed behind a pooler."""
    connection.exec_driver_sql(_TRANSACTION_INIT_SQL)
