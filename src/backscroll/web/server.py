"""Serves the web app and the API, alongside the bot's webhook or on loopback."""

import json
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus
from importlib.resources import files
from pathlib import Path
from traceback import format_tb

from aiohttp import web
from pydantic import BaseModel, ValidationError

from backscroll.core.errors import BackscrollError
from backscroll.core.http_listener import serve_http
from backscroll.memory.service import FactRejectedError
from backscroll.storage.db.database import DatabaseUnavailableError
from backscroll.usecases.quotas import Quota, QuotaExceededError, consume_quota
from backscroll.web.auth import authenticate
from backscroll.web.context import ApiError, WebContext
from backscroll.web.openapi import build_openapi_document
from backscroll.web.request import authorize
from backscroll.web.routes.registry import ROUTES, ApiRoute
from backscroll.web.schemas import Failure

log = logging.getLogger(__name__)

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_LOOPBACK = "127.0.0.1"
_MAX_BODY_BYTES = 64 * 2**10
_CONTENT_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".json": "application/json"}
_CONTENT_TYPES |= {".svg": "image/svg+xml"}
_CSP_PREFIX = "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors "


def add_routes(application: web.Application, context: WebContext) -> None:
    """Add the API, the OpenAPI document, the static files and the security headers to `application`."""
    for route in ROUTES:
        application.router.add_route(route.method, route.path, partial(_handle_api_request, context, route))
    application.router.add_get("/api/openapi.json", _serve_openapi)
    static_files = {
        f"/static/{file.relative_to(_STATIC_DIRECTORY).as_posix()}": file for file in _STATIC_DIRECTORY.rglob("*.*")
    }
    static_files |= {
        "/": _STATIC_DIRECTORY / "index.html",
        "/static/d3.js": Path(str(files("xstatic.pkg.d3") / "data" / "d3.js")),
    }
    for path, file in static_files.items():
        application.router.add_get(path, partial(_serve_static_file, file))
    # Telegram's own web client shows a Mini App in a frame.
    application.on_response_prepare.append(
        partial(_add_security_headers, "https://web.telegram.org" if context.telegram else "'none'")
    )


@asynccontextmanager
async def serve_on_loopback(context: WebContext, port: int) -> AsyncIterator[str]:
    """Serve the web app on loopback `port` within the context, and yield its base URL."""
    application = web.Application(middlewares=[_require_loopback_host])
    add_routes(application, context)
    async with serve_http(application, _LOOPBACK, port, "--port") as bound_port:
        yield f"http://{_LOOPBACK}:{bound_port}"


@web.middleware
async def _require_loopback_host(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    """Reject requests whose Host header is not loopback, to prevent DNS rebinding."""
    if request.host.partition(":")[0].lower() not in (_LOOPBACK, "localhost"):
        raise web.HTTPMisdirectedRequest
    return await handler(request)


async def _handle_api_request(context: WebContext, route: ApiRoute, http_request: web.Request) -> web.Response:
    """Authenticate, rate-limit, authorize and validate the request; return the handler's result or error as JSON."""
    try:
        caller = await authenticate(context, http_request.headers.get("Authorization", ""))
        if caller.user_id:
            await consume_quota(context.usecases, Quota.USER_API_REQUESTS, caller.user_id)
        path_parameters = dict(http_request.match_info)
        chat_id = path_parameters.pop("chat", "")
        request = await authorize(
            context, caller, route.access, int(chat_id) if re.fullmatch("-?[0-9]{1,18}", chat_id) else None
        )
        return _build_json_response(
            await route.handler(request, await _parse_parameters(route, http_request, path_parameters))
        )
    except Exception as error:
        api_error = _to_api_error(error)
        response = _build_json_response(
            Failure(error=str(api_error), code=api_error.code, limit=api_error.limit), api_error.status
        )
        if api_error.status == HTTPStatus.UNAUTHORIZED:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response


async def _parse_parameters(route: ApiRoute, http_request: web.Request, path_parameters: dict[str, str]) -> BaseModel:
    """Return the route's request model from the path and the query or body; raise ApiError (400) if invalid."""
    try:
        body = await http_request.clone(client_max_size=_MAX_BODY_BYTES).read()
        fields = json.loads(body) if route.has_body else dict(http_request.query)
        return route.schemas[0].model_validate(fields | path_parameters)
    except ValidationError as error:
        first_error = error.errors()[0]
        message = f"{'.'.join(map(str, first_error['loc'])).encode(errors='replace').decode()}: {first_error['msg']}."
    except ValueError, TypeError, RecursionError:
        message = "The body must be a JSON object."
    except web.HTTPRequestEntityTooLarge:
        message = f"The body is too large: the limit is {_MAX_BODY_BYTES >> 10} KiB."
    raise ApiError(HTTPStatus.BAD_REQUEST, "invalid", message)


def _to_api_error(error: Exception) -> ApiError:
    """Map `error` to an ApiError. An unexpected error is logged without its text and becomes a 500."""
    match error:
        case ApiError():
            return error
        case QuotaExceededError():
            return ApiError(HTTPStatus.TOO_MANY_REQUESTS, "limit", str(error), error.limit)
        case FactRejectedError():
            return ApiError(HTTPStatus.BAD_REQUEST, f"fact-{error.code.name.lower()}", str(error), error.limit)
        case DatabaseUnavailableError() | ConnectionError():
            return ApiError(HTTPStatus.SERVICE_UNAVAILABLE, "unavailable", "Telegram or the database is not there.")
        case BackscrollError():
            return ApiError(HTTPStatus.BAD_REQUEST, "invalid", str(error))
    # Not the error's own text, which may quote a message.
    log.error("A request failed with %s:\n%s", type(error).__name__, "".join(format_tb(error.__traceback__)))
    return ApiError(HTTPStatus.INTERNAL_SERVER_ERROR, "failed", "The request failed; the server's log says where.")


def _build_json_response(content: BaseModel, status: int = HTTPStatus.OK) -> web.Response:
    """Return `content` as an uncacheable JSON response."""
    return web.json_response(text=content.model_dump_json(), status=status, headers={"Cache-Control": "no-store"})


async def _serve_openapi(_: web.Request) -> web.Response:
    """Respond with the OpenAPI document."""
    return web.json_response(build_openapi_document())


async def _serve_static_file(file: Path, _: web.Request) -> web.FileResponse:
    """Respond with `file`, which clients must revalidate before reuse."""
    content_type = _CONTENT_TYPES.get(file.suffix, "text/plain")
    return web.FileResponse(
        file, headers={"Content-Type": f"{content_type}; charset=utf-8", "Cache-Control": "no-cache"}
    )


async def _add_security_headers(frame_ancestors: str, _: web.Request, response: web.StreamResponse) -> None:
    """Set the Content-Security-Policy and the other security headers on `response`."""
    response.headers["Content-Security-Policy"] = _CSP_PREFIX + frame_ancestors
    response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
    response.headers["Referrer-Policy"] = "no-referrer"
    response.headers["X-Content-Type-Options"] = "nosniff"
