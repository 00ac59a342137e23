"""Authorization and quotas for an API request."""

from dataclasses import dataclass, replace
from enum import Enum
from http import HTTPStatus

from backscroll.core.models.facts import FactOwner
from backscroll.core.models.records import Audience, ChatKind
from backscroll.storage.chats.chats import find_chat
from backscroll.storage.chats.groups import Group
from backscroll.usecases.context import ReadScope
from backscroll.usecases.quotas import Quota, consume_question_quota, consume_quota
from backscroll.web.auth import Caller
from backscroll.web.context import ApiError, WebContext, build_not_found_error


class AccessLevel(Enum):
    """Who may call a route. The values are published in OpenAPI."""

    ANYONE = "Anyone with credentials."
    PERSON = "A person in Telegram, for themselves."
    READER = "The chat's members, the operator, and tokens for the chat."
    MEMBER = "The chat's members and the operator."
    ADMIN = "The chat's admins and the operator."


@dataclass(frozen=True, slots=True)
class ApiRequest:
    """An authenticated request, with the group that it was authorized for, if any."""

    context: WebContext
    caller: Caller
    chat_scope: ReadScope | None = None
    """None for a route that is not about a chat."""

    @property
    def scope(self) -> ReadScope:
        assert self.chat_scope
        return self.chat_scope

    @property
    def group(self) -> Group:
        return self.scope.groups[0]

    @property
    def audience(self) -> Audience:
        return self.scope.audience

    @property
    def fact_owner(self) -> FactOwner:
        """The owner of the facts that the request addresses: its group, else the calling user."""
        if self.chat_scope:
            return FactOwner.for_group(self.group.chat.key)
        assert self.caller.user_id
        return FactOwner.for_user(self.caller.user_id)

    async def consume_question_quota(self) -> None:
        """Count a question of a user or an API token, or raise QuotaExceededError. Users share theirs with the bot."""
        if self.caller.user_id:
            await consume_question_quota(self.context.usecases, self.caller.user_id, [self.group])
        elif self.caller.is_api_token:
            await consume_quota(self.context.usecases, Quota.TOKEN_QUESTIONS, self.group.chat.key)

    async def consume_thread_quota(self) -> None:
        """Count a thread read of a user or an API token, or raise QuotaExceededError."""
        if self.caller.user_id:
            await consume_quota(self.context.usecases, Quota.USER_THREADS, self.caller.user_id)
        elif self.caller.is_api_token:
            await consume_quota(self.context.usecases, Quota.TOKEN_THREADS, self.group.chat.key)


async def authorize(context: WebContext, caller: Caller, access: AccessLevel, chat_id: int | None = None) -> ApiRequest:
    """Return the ApiRequest if `caller` has `access` to the chat, else raise ApiError.

    A chat that the caller cannot read gives 404, so that its existence is not revealed.
    """
    forbidden_error = ApiError(HTTPStatus.FORBIDDEN, "forbidden", f"This is only for: {access.value}")
    if access in (AccessLevel.ANYONE, AccessLevel.PERSON):
        if access == AccessLevel.PERSON and not caller.user_id:
            raise forbidden_error
        return ApiRequest(context, caller)
    group = await _find_group(context, chat_id)
    if not group or not await _can_read(context, caller, group):
        raise build_not_found_error("chat")
    if (access == AccessLevel.MEMBER and caller.is_api_token) or (
        access == AccessLevel.ADMIN and not await is_admin(context, caller, group)
    ):
        raise forbidden_error
    return ApiRequest(context, caller, await _build_scope(context, caller, group))


async def is_admin(context: WebContext, caller: Caller, group: Group) -> bool:
    """Return whether `caller` is the operator or a Telegram admin of `group`."""
    if caller.user_id and context.telegram:
        return await context.telegram.is_member(caller.user_id, group, as_admin=True)
    return caller.is_operator


async def _can_read(context: WebContext, caller: Caller, group: Group) -> bool:
    """Return whether `caller` is a member of the served `group`, or has a credential that grants it."""
    if caller.user_id and context.telegram:
        return group.is_served and await context.telegram.is_member(caller.user_id, group, as_admin=False)
    return caller.granted_audience.can_read(group.chat.key)


async def _find_group(context: WebContext, chat_id: int | None) -> Group | None:
    """Return the group with Telegram id `chat_id`, or None. A personal chat becomes an unapproved Group."""
    if chat_id is None or abs(chat_id) >= 2**63:
        return None
    async with context.database.transaction() as tx:
        chat = await find_chat(tx, chat_id)
    return await context.usecases.load_group(chat) if chat and chat.title else None


async def _build_scope(context: WebContext, caller: Caller, group: Group) -> ReadScope:
    """Return what `caller` reads of `group`. Where Telegram resolves names, an exporter's contact names are hidden."""
    language = (caller.language or group.language or "en").partition("-")[0]
    if context.telegram and group.chat.kind != ChatKind.PERSONAL:
        return replace(await context.telegram.build_scope(caller.user_id, group, caller.language), language=language)
    return ReadScope(Audience(frozenset([group.chat.key]), can_see_contact_names=True), [group], language)
