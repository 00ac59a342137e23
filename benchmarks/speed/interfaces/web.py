"""Times every route of the HTTP API, called by an admin from the Mini App."""

import json
from typing import Any

from backscroll.web.routes.registry import ROUTES
from benchmarks.speed.interfaces.timing import InterfaceWorkload, OperationTimer
from tests.web.server import ApiClient

_CHAT_PATH = "/api/chats/{chat}"
_FACT_INPUTS_BY_PATH = {
    _CHAT_PATH: ("Alpha uses PostgreSQL", "Alpha uses Redis", {"start": "Alpha", "end": "Redis"}),
    "/api/me": ("I live in Lima", "I live in Quito", {"start": "me", "end": "Quito"}),
}


class WebBenchmark:
    """Times the HTTP API's routes for one chat."""

    def __init__(self, client: ApiClient, chat_id: int, workload: InterfaceWorkload, timer: OperationTimer) -> None:
        self._client, self._chat_id, self._workload, self._timer = client, chat_id, workload, timer
        self._called_routes: set[tuple[str, str]] = set()

    def run_round(self, question: str) -> None:
        """Time every route, using `question`."""
        call, workload = self._time_request, self._workload
        call("GET", "/")
        call("POST", f"{_CHAT_PATH}/ask", {"text": question})
        passages = call("POST", f"{_CHAT_PATH}/search", {"text": workload.search_term}).get("passages", [])
        call("POST", f"{_CHAT_PATH}/search", {"text": question, "person": workload.sender_name}, ", one person")
        call(
            "POST",
            f"{_CHAT_PATH}/search",
            {"text": question, "since": workload.day, "until": workload.day},
            ", one day",
        )
        call(
            "GET",
            f"{_CHAT_PATH}/threads/{{thread}}",
            thread=next((passage["thread"] for passage in passages if passage["thread"]), 0),
        )
        call("POST", f"{_CHAT_PATH}/people", {"name": workload.sender_name[:2]})
        for owner_path, (original_text, edited_text, endpoints) in _FACT_INPUTS_BY_PATH.items():
            fact = call("POST", f"{owner_path}/facts", {"text": original_text}).get("id")
            fact = call("PUT", f"{owner_path}/facts/{{fact}}", {"text": edited_text}, fact=fact).get("id")
            call("POST", f"{owner_path}/graph/path", endpoints)
            call("GET", f"{owner_path}/graph")
            call("GET", f"{owner_path}/facts")
            call("DELETE", f"{owner_path}/facts/{{fact}}/expiry", fact=fact)
            old = call("POST", f"{owner_path}/facts", {"text": f"{edited_text}!"}).get("id")
            call("POST", f"{owner_path}/facts/{{fact}}/replace", {"old": old}, fact=fact)
            call("DELETE", f"{owner_path}/facts/{{fact}}", fact=fact)
        old, new = (call("POST", "/api/me/facts", {"text": f"I am {age} years old"}).get("id") for age in (30, 31))
        call("POST", "/api/me/facts/{fact}/undo", {}, fact=new)
        call("DELETE", "/api/me/facts/{fact}", fact=old)
        # The remaining routes take no input. A new route that does is rejected and reported as failed.
        for route in ROUTES:
            if (route.method, route.path) not in self._called_routes:
                call(route.method, route.path)
        self._called_routes.clear()

    def _time_request(
        self, method: str, path: str, body: object = None, variant: str = "", **path_parameters: object
    ) -> Any:
        """Time one request and return its JSON body, or {} if it failed or is not an API route."""
        self._called_routes.add((method, path))
        with self._timer.measure(f"{method} {path}{variant}"):
            response = self._client.send_request(method, path.format(chat=self._chat_id, **path_parameters), body)
            assert response.status == 200, response.text
            return json.loads(response.text) if path.startswith("/api") else {}
        return {}
