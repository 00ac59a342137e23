"""Expected errors. Each message is one line for the user, and never contains a secret or chat text."""

from enum import StrEnum


class BackscrollError(Exception):
    """An error that the user can fix."""


class ProviderError(BackscrollError):
    """A model could not be loaded, or its server failed."""


class ExportErrorCode(StrEnum):
    """Why an export was rejected. The bot translates each code into the user's language."""

    NO_EXPORT = "no-export"
    DAMAGED = "damaged"
    TOO_LARGE = "too-large"
    SEVERAL = "several"
    LOCKED = "locked"
    OTHER_CHAT = "other-chat"
    PAGE_MISSING = "page-missing"
    CHAT_GONE = "chat-gone"


class ExportError(BackscrollError):
    """An export cannot be imported; `code` identifies the cause."""

    def __init__(self, message: str, code: ExportErrorCode) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[type, tuple[str, ExportErrorCode]]:
        return type(self), (str(self), self.code)
