import json
import secrets
from hashlib import sha256
from urllib.parse import urlsplit

import pytest

from tests.web.server import ApiClient, sign_init_data

REQUEST_BODIES = {"people": {"name": ""}, "path": {"start": "we", "end": "Kiln"}, "replace": {"old": 0}, "undo": {}}


def call_every_route(client, group, fact_id):
    """Call every operation in the OpenAPI document, DELETE last, and return the status by route.

    The response bodies accumulate in `client.received_text`.
    """
    paths = json.loads(client.send_request("GET", "/api/openapi.json").text)["paths"]
    routes = sorted(((method.upper(), path) for path in paths for method in paths[path]), reverse=True)
    assert len(routes) > 20
    statuses = {}
    for method, path in routes:
        body = REQUEST_BODIES.get(path.rpartition("/")[2], {"text": "oven"}) if method in ("POST", "PUT") else None
        url_path = path.format(chat=group.id, fact=fact_id, thread=group.answer["message_id"])
        response = client.send_request(method, url_path, body)
        statuses[f"{method} {path.removeprefix('/api/')}"] = response.status
        client.received_text = getattr(client, "received_text", "") + response.text
    return statuses


def get_allowed_routes(statuses):
    """Return the routes in `statuses` that responded with 200."""
    return {route for route, status in statuses.items() if status == 200}


def create_api_token(app, group):
    """Store a new API token for `group` and return its Authorization header value."""
    token = secrets.token_urlsafe()
    row = app.get_chat_key(group), token[:9], sha256(token.encode()).digest()
    app.run_sql("INSERT INTO api_tokens (chat, name, digest) VALUES ($1, $2, $3)", *row)
    return f"Bearer {token}"


@pytest.fixture
def note_id(app, ann, group):
    """Create a personal fact for Ann and a note in `group`; return the note's id."""
    app.make_client(ann)("POST", "me/facts", {"text": "I live in Quito"})
    return app.make_client(ann)("POST", f"{group.path}/facts", {"text": "We use Kiln"})["id"]


READ_ROUTES = {"GET me", "GET chats/{chat}/threads/{thread}", "GET chats/{chat}/filters", "GET chats/{chat}/facts"}
READ_ROUTES |= {f"POST chats/{{chat}}/{name}" for name in ("ask", "search", "people")}
PERSONAL_ROUTES = {"GET me", "GET me/facts", "POST me/facts", "GET me/graph", "POST me/graph/path"}


def test_every_route_rejects_invalid_credentials(app, operator_client, ann, ben, group, note_id):
    token = app.telegram.token
    invalid_credentials = [
        "",
        "Bearer ",
        "Bearer bsk_wrong",
        "tma ",
        f"tma {sign_init_data(ann, '1:another-bot')}",
        f"tma {sign_init_data(ann, token, age_seconds=5 * 3600)}",
        f"tma {sign_init_data(ann, token, age_seconds=-3600)}",
        f"tma {sign_init_data(ben, token).replace(str(ben.id), str(ann.id))}",
    ]
    clients = [ApiClient(app.port, credential) for credential in [*invalid_credentials, operator_client.authorization]]
    clients += [
        ApiClient(operator_client.port, credential)
        for credential in [*invalid_credentials[:3], app.make_client(ann).authorization]
    ]
    for client in clients:
        assert set(call_every_route(client, group, note_id).values()) == {401}


def test_a_member_of_another_group_gets_no_data_of_this_group(app, ann, group, note_id):
    cat = app.telegram.create_user("Cat")
    other_group = app.join_group("Potters", cat)
    ann_fact_id = app.make_client(ann)("GET", "me/facts")["facts"][0]["id"]
    for fact in (note_id, ann_fact_id):
        client = app.make_client(cat)
        statuses = call_every_route(client, group, fact)
        assert get_allowed_routes(statuses) == PERSONAL_ROUTES
        assert {status for route, status in statuses.items() if "{chat}" in route} == {404}
        assert not any(word in client.received_text for word in ("Bakers", "Fridays", "Kiln", "Quito"))
        assert client.request_error("DELETE", f"chats/{other_group.id}/facts/{fact}") == (404, "not-found")
        assert client.request_error("PUT", f"chats/{other_group.id}/facts/{fact}", {"text": "mine"}) == (
            404,
            "not-found",
        )
    assert get_allowed_routes(
        call_every_route(ApiClient(app.port, create_api_token(app, other_group)), group, note_id)
    ) == {"GET me"}
    assert [fact["text"] for fact in app.make_client(ann)("GET", f"{group.path}/facts")["facts"]] == ["We use Kiln"]


def test_members_can_read_and_only_admins_can_write_or_view_insights(app, ann, ben, group, note_id):
    graph_routes = {"GET chats/{chat}/graph", "POST chats/{chat}/graph/path"}
    assert (
        get_allowed_routes(call_every_route(app.make_client(ben), group, note_id))
        == READ_ROUTES | PERSONAL_ROUTES | graph_routes
    )
    statuses = call_every_route(app.make_client(ann), group, note_id)
    refused = {route: statuses[route] for route in set(statuses) - get_allowed_routes(statuses)}
    # The note is none of her own facts, and no note has the id 0.
    expected = [route for route in statuses if "me/facts/{fact}" in route or route.endswith("/replace")]
    assert refused == dict.fromkeys(expected, 404)


def test_leaving_a_group_revokes_access_immediately(app, ann, ben, group):
    client = app.make_client(ben)
    assert client("GET", "me")["chats"] == [{"id": group.id, "title": "Bakers", "is_admin": False}]
    group.statuses[ben.id] = "left"
    assert client("GET", "me")["chats"] == []
    assert client.request_error("POST", f"{group.path}/search", {"text": "oven"}) == (404, "not-found")


def test_a_token_reads_its_chat_and_nothing_personal_until_it_is_revoked(app, operator_client, group, note_id):
    token = app.run_cli("token", "create", "wiki", "--chat", group.id).stdout.strip()
    for port in (app.port, operator_client.port):
        client = ApiClient(port, f"Bearer {token}")
        assert get_allowed_routes(call_every_route(client, group, note_id)) == READ_ROUTES
        assert (
            "Fridays" in client.received_text and "Kiln" in client.received_text and "Quito" not in client.received_text
        )
    assert app.find_tables_containing(token) == []
    assert app.run_cli("token", "revoke", "wiki").returncode == 0
    assert client.request_error("GET", "me") == (401, "signed-out")


def test_the_local_server_denies_cross_origin_access(login_url, operator_client):
    assert urlsplit(login_url).hostname == "127.0.0.1"
    assert operator_client.send_request("GET", "/api/me", Host="site.invalid").status == 421
    for method in ("OPTIONS", "GET"):
        response = operator_client.send_request(method, "/api/me", Origin="https://site.invalid")
        assert not response.getheader("Access-Control-Allow-Origin") and not response.getheader("Set-Cookie")
    assert "frame-ancestors 'none'" in operator_client.send_request("GET", "/").getheader("Content-Security-Policy")
