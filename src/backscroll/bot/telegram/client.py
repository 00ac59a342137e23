"""The Bot API client, with retries, rate limiting and idempotent sends."""

import asyncio
import contextlib
import hmac
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from aiogram import Bot, methods
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import PRODUCTION, TelegramAPIServer
from aiogram.exceptions import (
    ClientDecodeError,
    TelegramAPIError,
    TelegramBadRequest,
    TelegramConflictError,
    TelegramForbiddenError,
    TelegramMigrateToChat,
    TelegramNetworkError,
    TelegramNotFound,
    TelegramRetryAfter,
    TelegramServerError,
)
from aiogram.methods import Response, TelegramMethod
from aiogram.types import (
    BufferedInputFile,
    EphemeralMessageParameters,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    LinkPreviewOptions,
    ReplyParameters,
)
from aiogram.utils.formatting import Text
from aiohttp import ClientSession
from pydantic import TypeAdapter, ValidationError
from tenacity import stop_after_attempt, wait_chain, wait_fixed, wait_none

from backscroll.bot.telegram import receipts
from backscroll.bot.telegram.models import BotUser, ChatMember, TelegramMessage
from backscroll.bot.telegram.proxy import find_proxy
from backscroll.bot.telegram.rate_limit import SendRateLimiter
from backscroll.bot.telegram.retry import create_retrying
from backscroll.bot.ui.splitting import MessagePart, split_into_parts
from backscroll.core.metrics import PROVIDER_ERRORS, measure_duration

Keyboard = Sequence[Sequence[InlineKeyboardButton]]

TRANSIENT_API_ERRORS = (TelegramNetworkError, TelegramServerError, TelegramRetryAfter, ClientDecodeError)
"""Errors after which the call should be retried."""
PERMANENT_ERRORS = (TelegramBadRequest, TelegramForbiddenError, TelegramMigrateToChat, TelegramNotFound)
"""Telegram rejected the request, so a retry would fail too."""
API_ERRORS = (TelegramAPIError, ClientDecodeError)

_ERROR_LABELS = {
    TelegramNetworkError: "unreachable",
    TelegramServerError: "server",
    TelegramRetryAfter: "rate_limit",
    ClientDecodeError: "nonsense",
    TelegramConflictError: "conflict",
}
_MEMBER_LIST_ADAPTER = TypeAdapter(list[ChatMember])
_REQUEST_TIMEOUT_SECONDS = 15
_SEND_RETRY_DELAYS = (0.5, 1, 2, 4, 8, 15, 30, *[60] * 30)
_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)


@dataclass(frozen=True, slots=True)
class MessageAddress:
    """The destination of a message: a chat and topic, and optionally a reply target and an ephemeral receiver."""

    telegram_chat_id: int
    topic: int = 0
    reply: ReplyParameters | None = None
    ephemeral: EphemeralMessageParameters | None = None

    @classmethod
    def replying_to(cls, message: TelegramMessage) -> MessageAddress:
        """Return the address of a reply to `message` in its topic. The send succeeds even if it was deleted."""
        reply = ReplyParameters(message_id=message.message_id, allow_sending_without_reply=True)
        return cls(message.chat.id, message.topic, reply if message.message_id else None)


class _RawSession(AiohttpSession):
    """Returns results as raw JSON, because aiogram fails a whole call on one object that it cannot parse."""

    def __init__(self, api: TelegramAPIServer) -> None:
        super().__init__(api=api)
        self._proxy_url = find_proxy(api.base)
        # aiogram trusts only certifi. The system's store and SSL_CERT_FILE hold the CA of a TLS-inspecting proxy.
        self._connector_init["ssl"].load_default_certs()

    async def create_session(self) -> ClientSession:
        """Return the session for calls and downloads, which goes through the proxy if there is one."""
        if self._session is None or self._session.closed:
            self._session = ClientSession(connector=self._connector_type(**self._connector_init), proxy=self._proxy_url)
        return self._session

    def check_response(self, bot: Bot, method: TelegramMethod[Any], status_code: int, content: str) -> Response[Any]:
        """Return a successful response without validating its result; raise the matching error for any other."""
        with contextlib.suppress(ValueError):
            match json.loads(content):
                case {"ok": True, "result": dict() | list() | bool() as result}:
                    return Response[Any].model_construct(ok=True, result=result)
        super().check_response(bot, method, status_code, content)
        raise ClientDecodeError("no result", ValueError(), "")

    async def make_request(self, bot: Bot, method: TelegramMethod[Any], timeout: int | None = None) -> Any:
        """Send `method` and return its raw result; raise ClientDecodeError for an undecodable response."""
        with _convert_decode_errors():
            return await super().make_request(bot, method, timeout)


@contextlib.contextmanager
def _convert_decode_errors() -> Iterator[None]:
    """Re-raise decoding and validation errors as ClientDecodeError.

    A malformed response, such as a proxy's error page, is transient and not caused by the current update.
    """
    try:
        yield
    except (UnicodeDecodeError, ValidationError) as error:
        raise ClientDecodeError("unexpected response format", error, "") from None


async def call_with_retry[Result](call: Callable[[], Awaitable[Result]], delays: Sequence[float]) -> Result:
    """Return the result of `call`, retrying a transient error once per entry of `delays`, or after retry_after."""
    backoff = wait_chain(*map(wait_fixed, delays), wait_none())
    retrying = create_retrying(TRANSIENT_API_ERRORS, backoff, stop=stop_after_attempt(len(delays) + 1))
    async for attempt in retrying:
        with attempt:
            result = await call()
    return result


class TelegramClient:
    """A client for the Bot API methods that the bot uses."""

    rate_limiter: SendRateLimiter
    """Required for sending; set once the database is open."""

    def __init__(self, token: str, api_url: str | None) -> None:
        server = TelegramAPIServer.from_base(api_url) if api_url else PRODUCTION
        self._bot = Bot(token, session=_RawSession(api=server))
        # Derived from the token, so that it stays valid for updates that Telegram redelivers after a restart.
        self.webhook_secret = hmac.new(token.encode(), b"webhook", "sha256").hexdigest()

    async def close(self) -> None:
        """Close the HTTP session."""
        await self._bot.session.close()

    async def call(self, method: TelegramMethod[Any], timeout_seconds: int = _REQUEST_TIMEOUT_SECONDS) -> Any:
        """Call `method` once and return its raw result, counting transient and conflict errors in the metrics."""
        try:
            return await self._bot(method, request_timeout=timeout_seconds)
        except (*TRANSIENT_API_ERRORS, TelegramConflictError) as error:
            label = next(label for error_class, label in _ERROR_LABELS.items() if isinstance(error, error_class))
            PROVIDER_ERRORS.record("telegram", label)
            raise

    async def call_ignoring_errors(self, method: TelegramMethod[Any]) -> None:
        """Call `method` once, best effort: API errors are suppressed."""
        with contextlib.suppress(*API_ERRORS):
            await self.call(method)

    async def get_me(self) -> BotUser:
        """Return the bot's own user."""
        with _convert_decode_errors():
            return BotUser.model_validate(await self.call(methods.GetMe()))

    async def get_chat_member(self, telegram_chat_id: int, user_id: int) -> ChatMember:
        """Return the user's membership in the chat."""
        with _convert_decode_errors():
            return ChatMember.model_validate(
                await self.call(methods.GetChatMember(chat_id=telegram_chat_id, user_id=user_id))
            )

    async def get_chat_admins(self, telegram_chat_id: int) -> list[ChatMember]:
        """Return the chat's administrators."""
        with _convert_decode_errors():
            return _MEMBER_LIST_ADAPTER.validate_python(
                await self.call(methods.GetChatAdministrators(chat_id=telegram_chat_id))
            )

    async def download_file(self, file_id: str, destination: Path) -> None:
        """Save the file `file_id` to `destination`."""
        match await self.call(request := methods.GetFile(file_id=file_id)):
            case {"file_path": str(path)}:
                await self._bot.download_file(path, destination, timeout=300)
            case _:
                raise TelegramBadRequest(request, "the file cannot be downloaded")

    async def send_message(
        self, address: MessageAddress, content: Text | str, keyboard: Keyboard = ()
    ) -> list[TelegramMessage]:
        """Send `content` idempotently, split if long, with `keyboard` on the last part; return the sent messages."""
        *leading_parts, last_part = split_into_parts(Text(content))
        sent = [await _send_once(address, partial(self._send_part, address, part, ())) for part in leading_parts]
        return [*sent, await _send_once(address, partial(self._send_part, address, last_part, keyboard))]

    async def _send_part(self, address: MessageAddress, part: MessagePart, keyboard: Keyboard) -> TelegramMessage:
        """Send one part and return the message, following a supergroup upgrade.

        Raise TelegramBadRequest, after deleting it, if an ephemeral message was posted publicly.
        """
        method = methods.SendMessage(
            chat_id=address.telegram_chat_id,
            message_thread_id=address.topic or None,
            reply_parameters=address.reply,
            ephemeral_message_parameters=address.ephemeral,
            **_build_content_fields(part, keyboard),
        )
        try:
            result = await self._call_rate_limited(
                method, address.telegram_chat_id, address.ephemeral.receiver_user_id if address.ephemeral else None
            )
        except TelegramMigrateToChat as migration:
            return await self._send_part(
                replace(address, telegram_chat_id=migration.migrate_to_chat_id, reply=None), part, keyboard
            )
        message = _parse_sent_message(result)
        if address.ephemeral and not message.is_ephemeral:
            # A self-hosted server from before ephemeral messages ignores the parameter, and posts publicly.
            await self.call_ignoring_errors(
                methods.DeleteMessage(chat_id=address.telegram_chat_id, message_id=message.message_id)
            )
            raise TelegramBadRequest(method, "ephemeral messages are not supported")
        return message

    async def send_file(self, address: MessageAddress, file_name: str, content: bytes, caption: str) -> None:
        """Send `content` idempotently as a document named `file_name`."""
        file, topic = BufferedInputFile(content, file_name), address.topic or None
        method = methods.SendDocument(
            chat_id=address.telegram_chat_id, message_thread_id=topic, document=file, caption=caption
        )

        async def send() -> TelegramMessage:
            return _parse_sent_message(await self._call_rate_limited(method, address.telegram_chat_id, None))

        await _send_once(address, send)

    async def edit_message(self, message: TelegramMessage, content: Text | str, keyboard: Keyboard = ()) -> None:
        """Replace the text and keyboard of `message` with the first part of `content`, ignoring permanent errors."""
        fields = {"chat_id": message.chat.id, **_build_content_fields(split_into_parts(Text(content))[0], keyboard)}
        receiver_id = message.receiver_user.id if message.receiver_user else None
        method: TelegramMethod[Any]
        if receiver_id and message.ephemeral_message_id is not None:
            method = methods.EditEphemeralMessageText(
                receiver_user_id=receiver_id, ephemeral_message_id=message.ephemeral_message_id, **fields
            )
        else:
            method = methods.EditMessageText(message_id=message.message_id, **fields)
        # The message is unchanged, or gone.
        with contextlib.suppress(*PERMANENT_ERRORS):
            await self._call_rate_limited(method, message.chat.id, receiver_id)

    async def send_draft(self, address: MessageAddress, draft_id: int, content: Text) -> None:
        """Show the first part of `content` as a streaming draft, best effort."""
        part = split_into_parts(content)[0]
        method = methods.SendMessageDraft(
            chat_id=address.telegram_chat_id,
            message_thread_id=address.topic or None,
            draft_id=draft_id,
            text=part.text,
            entities=part.entities,
        )
        await self._call_unless_rate_limited(method, address.telegram_chat_id)

    @contextlib.asynccontextmanager
    async def show_typing(self, address: MessageAddress) -> AsyncIterator[None]:
        """Show the typing indicator at `address` within the context."""

        async def refresh_indicator() -> None:
            action = methods.SendChatAction(
                chat_id=address.telegram_chat_id, message_thread_id=address.topic or None, action="typing"
            )
            while True:
                await self._call_unless_rate_limited(action, address.telegram_chat_id)
                await asyncio.sleep(4.5)

        typing_task = asyncio.create_task(refresh_indicator())
        try:
            yield
        finally:
            typing_task.cancel()

    async def _call_unless_rate_limited(self, method: TelegramMethod[Any], telegram_chat_id: int) -> None:
        """Call `method`, best effort, unless a retry_after is in force for the chat."""
        if self.rate_limiter.get_retry_after(telegram_chat_id):
            return
        try:
            await self.call(method)
        except TelegramRetryAfter as rate_limit_error:
            await self.rate_limiter.record_retry_after(telegram_chat_id, rate_limit_error.retry_after)
        except API_ERRORS:
            pass

    async def _call_rate_limited(
        self, method: TelegramMethod[Any], telegram_chat_id: int, receiver_id: int | None
    ) -> Any:
        """Call `method` under the rate limiter, retrying transient errors; return its raw result.

        Retrying here avoids regenerating the answer, which would cost tokens and quota.
        """
        return await call_with_retry(
            partial(self._call_when_allowed, method, telegram_chat_id, receiver_id), _SEND_RETRY_DELAYS
        )

    async def _call_when_allowed(
        self, method: TelegramMethod[Any], telegram_chat_id: int, receiver_id: int | None
    ) -> Any:
        """Call `method` once the rate limiter allows it; return its raw result.

        A retry_after goes to the rate limiter, which delays every process's sends, and uses up no retry.
        """
        task_receipts = receipts.current_receipts.get()
        process_id = task_receipts.process_id if task_receipts else None
        while True:
            with measure_duration("pacing"):
                await self.rate_limiter.acquire(telegram_chat_id, receiver_id, process_id)
            try:
                with measure_duration("send"):
                    return await self.call(method)
            except TelegramRetryAfter as rate_limit_error:
                await self.rate_limiter.record_retry_after(telegram_chat_id, rate_limit_error.retry_after)


def _parse_sent_message(result: object) -> TelegramMessage:
    """Parse the result of a send as a TelegramMessage, without its reply_to_message."""
    with _convert_decode_errors():
        return TelegramMessage.model_validate(
            result | {"reply_to_message": None} if isinstance(result, dict) else result
        )


async def _send_once(address: MessageAddress, send: Callable[[], Awaitable[TelegramMessage]]) -> TelegramMessage:
    """Call `send`, unless the current task's receipts show that it already succeeded; return the message."""
    task_receipts = receipts.current_receipts.get()
    if not task_receipts:
        return await send()
    # The format of this key is stored with the receipts.
    destination = f"{address.telegram_chat_id} {'alone' if address.ephemeral else 'all'}"
    return await task_receipts.send_once(destination, send)


def _build_content_fields(part: MessagePart, keyboard: Keyboard) -> dict[str, Any]:
    """Return the text, entities, link preview and keyboard parameters for a send or an edit."""
    rows = [list(row) for row in keyboard if row]
    return {
        "text": part.text,
        "entities": part.entities,
        "link_preview_options": _NO_PREVIEW,
        "reply_markup": InlineKeyboardMarkup(inline_keyboard=rows) if rows else None,
    }
