"""Generates the OpenAPI document from the route table."""

import re
from collections import defaultdict
from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from backscroll.web.routes.registry import ROUTES, ApiRoute
from backscroll.web.schemas import Failure

_SCHEMA_REF_PREFIX = "#/components/schemas/"
_CHAT_ID_SCHEMA = {"type": "integer", "description": "The chat's id, as /api/me lists it."}
_SECURITY_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer", "description": "From `backscroll token create`."},
    "telegram": {"type": "apiKey", "in": "header", "name": "Authorization", "description": "`tma`, then initData."},
}


@cache
def build_openapi_document() -> dict[str, Any]:
    """Return the cached OpenAPI 3.1 document for ROUTES."""
    models: list[type[BaseModel]] = [Failure, *(model for route in ROUTES for model in route.schemas)]
    _, json_schema = models_json_schema(
        [(model, "validation") for model in models], ref_template=_SCHEMA_REF_PREFIX + "{model}"
    )
    paths: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for route in ROUTES:
        paths[route.path][route.method.lower()] = _build_operation(
            route, json_schema["$defs"][route.schemas[0].__name__]
        )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Backscroll", "version": version("backscroll")},
        "servers": [{"url": ".."}],
        "paths": paths,
        "components": {"schemas": json_schema["$defs"], "securitySchemes": _SECURITY_SCHEMES},
        "security": [{name: []} for name in _SECURITY_SCHEMES],
    }


def _build_operation(route: ApiRoute, request_schema: dict[str, Any]) -> dict[str, Any]:
    """Return the operation object for `route`, splitting `request_schema` into path and query or body parameters."""
    path_names, schemas_by_name = (
        re.findall(r"{(\w+)}", route.path),
        {"chat": _CHAT_ID_SCHEMA, **request_schema["properties"]},
    )
    non_path_schemas = {name: schema for name, schema in request_schema["properties"].items() if name not in path_names}
    required = [name for name in request_schema.get("required", []) if name in non_path_schemas]
    operation: dict[str, Any] = {
        "operationId": route.handler.__name__ + ("_of_mine" if route.path.startswith("/api/me/") else ""),
        "summary": route.handler.__doc__,
        "description": route.access.value,
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": schemas_by_name[name]} for name in path_names
        ],
        "responses": {
            "200": _build_response("Done.", route.schemas[1]),
            "default": _build_response("Refused.", Failure),
        },
    }
    if route.has_body:
        body = {"type": "object", "properties": non_path_schemas, "required": required, "additionalProperties": False}
        operation["requestBody"] = {"required": True, "content": {"application/json": {"schema": body}}}
    else:
        operation["parameters"] += [
            {"name": name, "in": "query", "required": name in required, "schema": schema}
            for name, schema in non_path_schemas.items()
        ]
    return operation


def _build_response(description: str, model: type[BaseModel]) -> dict[str, Any]:
    """Return the response object that references the schema of `model`."""
    return {
        "description": description,
        "content": {"application/json": {"schema": {"$ref": _SCHEMA_REF_PREFIX + model.__name__}}},
    }
