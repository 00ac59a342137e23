"""Authentication. Credentials come in a header, never a cookie, which rules out cross-site request forgery."""

import hmac
import json
import time
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import parse_qsl

from backscroll.core.models.records import OPERATOR, Audience
from backscroll.storage.tokens import get_token_audience
from backscroll.web.context import ApiError, WebContext

MAX_INIT_DATA_AGE_SECONDS = 4 * 3600
_CLOCK_SKEW_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Caller:
    """The authenticated principal: the operator, an API token or a Telegram user."""

    granted_audience: Audience
    """The chats that the credential itself grants. Empty for a user, whose membership is checked per request."""
    user_id: int | None = None
    language: str | None = None

    @property
    def is_operator(self) -> bool:
        return self.granted_audience == OPERATOR

    @property
    def is_api_token(self) -> bool:
        return not self.user_id and not self.is_operator


async def authenticate(context: WebContext, authorization: str) -> Caller:
    """Return the caller for an Authorization header: the operator's secret, an API token or Mini App initData.

    Raise ApiError (401) if it is missing, invalid or expired.
    """
    scheme, _, credential = authorization.partition(" ")
    if scheme.lower() == "bearer":
        if context.operator_secret and _is_equal_constant_time(credential, context.operator_secret):
            return Caller(OPERATOR)
        async with context.database.transaction() as tx:
            if audience := await get_token_audience(tx, credential):
                return Caller(audience)
    bot_token = context.settings.bot_token if context.telegram else None
    if (
        scheme.lower() == "tma"
        and bot_token
        and (caller := _verify_init_data(credential, bot_token.get_secret_value()))
    ):
        return caller
    raise ApiError(HTTPStatus.UNAUTHORIZED, "signed-out", "The credentials are missing, wrong or too old.")


def _verify_init_data(init_data: str, bot_token: str) -> Caller | None:
    """Return the user in `init_data` if its HMAC signature and age are valid, else None."""
    fields = dict(parse_qsl(init_data, keep_blank_values=True))
    signature = fields.pop("hash", "")
    data_check_string = "\n".join(f"{name}={value}" for name, value in sorted(fields.items())).encode(errors="replace")
    secret_key = hmac.digest(b"WebAppData", bot_token.encode(), "sha256")
    if (
        not _is_equal_constant_time(signature, hmac.digest(secret_key, data_check_string, "sha256").hex())
        or "user" not in fields
    ):
        return None
    if not -_CLOCK_SKEW_SECONDS <= time.time() - int(fields.get("auth_date", 0)) <= MAX_INIT_DATA_AGE_SECONDS:
        return None
    user = json.loads(fields["user"])
    return Caller(Audience.from_chats(), user["id"], user.get("language_code"))


def _is_equal_constant_time(actual: str, expected: str) -> bool:
    """Compare two secrets in constant time."""
    return hmac.compare_digest(actual.encode(errors="replace"), expected.encode())
