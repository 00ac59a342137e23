"""The API's routes and their access levels, from which the server and the OpenAPI document are built."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, get_type_hints

from pydantic import BaseModel

from backscroll.web.request import AccessLevel, ApiRequest
from backscroll.web.routes import insights, memory, search


@dataclass(frozen=True, slots=True)
class ApiRoute:
    """An endpoint: its method, path, access level and handler."""

    method: str
    path: str
    access: AccessLevel
    handler: Callable[[ApiRequest, Any], Awaitable[BaseModel]]

    @property
    def has_body(self) -> bool:
        return self.method in ("POST", "PUT")

    @property
    def schemas(self) -> tuple[type[BaseModel], type[BaseModel]]:
        """The handler's (request model, response model), from its type hints."""
        _, request_model, response_model = get_type_hints(self.handler).values()
        return request_model, response_model


def _build_memory_routes(
    prefix: str, list_access: AccessLevel, graph_access: AccessLevel, write_access: AccessLevel
) -> list[ApiRoute]:
    """Return the fact and graph routes under `prefix`."""
    return [
        ApiRoute("GET", f"{prefix}/facts", list_access, memory.list_facts),
        ApiRoute("POST", f"{prefix}/facts", write_access, memory.add_fact),
        ApiRoute("PUT", f"{prefix}/facts/{{fact}}", write_access, memory.reword_fact),
        ApiRoute("DELETE", f"{prefix}/facts/{{fact}}", write_access, memory.delete_fact),
        ApiRoute("POST", f"{prefix}/facts/{{fact}}/replace", write_access, memory.replace_fact),
        ApiRoute("DELETE", f"{prefix}/facts/{{fact}}/expiry", write_access, memory.remove_expiry),
        ApiRoute("GET", f"{prefix}/graph", graph_access, memory.read_graph),
        ApiRoute("POST", f"{prefix}/graph/path", graph_access, memory.find_path),
    ]


# User text is sent in request bodies, so that it does not appear in a proxy's access log.
ROUTES = [
    ApiRoute("GET", "/api/me", AccessLevel.ANYONE, search.describe_caller),
    ApiRoute("POST", "/api/chats/{chat}/ask", AccessLevel.READER, search.ask),
    ApiRoute("POST", "/api/chats/{chat}/search", AccessLevel.READER, search.search),
    ApiRoute("GET", "/api/chats/{chat}/threads/{thread}", AccessLevel.READER, search.read_thread),
    ApiRoute("GET", "/api/chats/{chat}/filters", AccessLevel.READER, search.list_choices),
    ApiRoute("POST", "/api/chats/{chat}/people", AccessLevel.READER, search.suggest_people),
    ApiRoute("GET", "/api/chats/{chat}/activity", AccessLevel.ADMIN, insights.read_activity),
    ApiRoute("GET", "/api/chats/{chat}/questions", AccessLevel.ADMIN, insights.read_questions),
    ApiRoute("GET", "/api/chats/{chat}/status", AccessLevel.ADMIN, insights.read_status),
    *_build_memory_routes("/api/chats/{chat}", AccessLevel.READER, AccessLevel.MEMBER, AccessLevel.ADMIN),
    *_build_memory_routes("/api/me", AccessLevel.PERSON, AccessLevel.PERSON, AccessLevel.PERSON),
    ApiRoute("POST", "/api/me/facts/{fact}/undo", AccessLevel.PERSON, memory.restore_superseded),
]
