"""Logging for the running bot: one line per event, as text or JSON, without secrets or message text."""

import json
import logging
import re
import traceback
from datetime import UTC, datetime
from pathlib import Path

from pydantic import SecretStr

from backscroll.core.settings import Settings

_MIN_SECRET_LENGTH = 8
"""Shorter values are not redacted, because a local server's API key may be a common word."""
_MAX_TRACEBACK_FRAMES = 6


def configure_logging(settings: Settings) -> None:
    """Send all logs and warnings to standard error through the redacting formatter."""
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter(settings))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("backscroll").setLevel(logging.INFO)


class _RedactingFormatter(logging.Formatter):
    """Formats each record as one line of text or JSON, with secrets redacted."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._as_json = settings.log_format == "json"
        secrets = [value.get_secret_value() for _, value in settings if isinstance(value, SecretStr)]
        self._secrets = [secret for secret in secrets if len(secret) >= _MIN_SECRET_LENGTH]

    def format(self, record: logging.LogRecord) -> str:
        """Return the line for `record`, omitting exception texts and the arguments of library messages."""
        # A library's log arguments and extra lines may contain a request body or a database row.
        event = str(record.msg).partition("\n")[0]
        message = record.getMessage() if record.name.startswith("backscroll") else f"{record.name}: {event}"
        if record.exc_info and (error := record.exc_info[1]):
            message += f" Traceback: {_format_traceback(error)}"
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        event, message = self._redact(event), self._redact(message)
        if not self._as_json:
            return f"{time} {record.levelname} {message}"
        fields = {"time": time, "level": record.levelname.lower(), "source": record.name, "pid": record.process}
        return json.dumps(fields | {"event": event, "message": message})

    def _redact(self, text: str) -> str:
        """Return `text` with secrets replaced, and whitespace and control characters collapsed to spaces."""
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text)


def _format_traceback(error: BaseException) -> str:
    """Return the error's type and last stack frames, without its text."""
    frames = traceback.extract_tb(error.__traceback__)[-_MAX_TRACEBACK_FRAMES:]
    return f"{type(error).__name__} at {' > '.join(f'{Path(frame.filename).name}:{frame.lineno}' for frame in frames)}"
