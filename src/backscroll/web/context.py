"""The dependencies and the error type shared by the web app, the API and MCP."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Protocol

from backscroll.core.errors import BackscrollError
from backscroll.core.settings import Settings
from backscroll.storage.chats.groups import Group
from backscroll.storage.db.database import Database
from backscroll.usecases.context import ReadScope, UseCaseContext


class TelegramGateway(Protocol):
    """The Telegram queries that need the running bot. A permission check that fails raises ConnectionError."""

    async def list_user_groups(self, user_id: int) -> list[Group]:
        """Return the served groups of which the user is a member."""

    async def is_member(self, user_id: int, group: Group, *, as_admin: bool) -> bool:
        """Return whether the user is a member of `group`, or with `as_admin` an admin of it."""

    async def build_scope(self, user_id: int | None, group: Group, language: str | None) -> ReadScope:
        """Return what the member `user_id`, or else an API token, may read of `group`, with names in `language`."""


@dataclass(frozen=True, slots=True)
class WebContext:
    """The services that the web handlers use. `telegram` is None without the bot."""

    usecases: UseCaseContext
    telegram: TelegramGateway | None = None
    operator_secret: str | None = None
    """The operator's bearer token. Only a loopback server has one."""

    @property
    def settings(self) -> Settings:
        return self.usecases.settings

    @property
    def database(self) -> Database:
        return self.usecases.database


class ApiError(BackscrollError):
    """An error response, with its HTTP status, error code and any exceeded limit."""

    def __init__(self, status: HTTPStatus, code: str, message: str, limit: int | None = None) -> None:
        """`code` selects the translation that the web app shows."""
        super().__init__(message)
        self.status, self.code, self.limit = status, code, limit


def build_not_found_error(resource_name: str) -> ApiError:
    """Return the 404 error for a missing `resource_name`."""
    return ApiError(HTTPStatus.NOT_FOUND, "not-found", f"There is no such {resource_name}.")
