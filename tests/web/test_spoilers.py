"""Spoilers in the API and on the page."""

import pytest
from playwright.async_api import expect

from tests.bot.test_spoilers import post_with_spoiler
from tests.web.test_page import build_mini_app_url, page  # noqa: F401


@pytest.fixture
def spoiler(app, ben, group):
    """Post a message with a spoiler, and wait until it is indexed."""
    post_with_spoiler(group, ben, "🏆 The bake-off winner is ", "Marisol", " this year")
    app.wait_until_idle()


async def test_the_page_shows_a_spoiler_only_once_it_is_pressed(app, ann, spoiler, page):  # noqa: F811
    await page.goto(build_mini_app_url(app, ann))
    await page.get_by_role("searchbox").fill("bake-off winner")
    await page.get_by_role("button", name="Search", exact=True).click()
    card = page.locator("article", has_text="bake-off winner")
    await expect(card).to_contain_text("this year")
    await expect(card).not_to_contain_text("Marisol")
    await card.get_by_role("button", name="Show spoiler").click()
    await expect(card).to_contain_text("🏆 The bake-off winner is Marisol this year")


def test_a_thread_and_a_written_answer_carry_their_spoilers(app, ann, ben, group):
    message = post_with_spoiler(group, ben, "The bake-off winner is ", "Marisol", " this year")
    app.wait_until_idle()
    client = app.make_client(ann)
    thread = client("GET", f"{group.path}/threads/{message['message_id']}")["passages"]
    (passage,) = (passage for passage in thread if "Marisol" in passage["text"])
    assert [passage["text"][start:end] for start, end in passage["spoilers"]] == ["Marisol"]
    reply = client("POST", f"{group.path}/ask", {"text": "Who is the bake-off winner?"})
    assert any("Marisol" in reply["answer"][start:end] for start, end in reply["spoilers"])


def test_the_mini_app_shows_a_newcomer_nothing_of_a_hidden_history(app, ann, group):
    newcomer = app.telegram.create_user("Nora")
    group.has_visible_history = False
    group.add_member(newcomer)
    app.wait_until_idle()
    thread_path = f"{group.path}/threads/{group.answer['message_id']}"
    for person, is_visible in ((newcomer, False), (ann, True)):
        client = app.make_client(person)
        assert bool(client("POST", f"{group.path}/search", {"text": "oven booked"})["passages"]) == is_visible
        assert client.send_request("GET", f"/api/{thread_path}").status == (200 if is_visible else 404)
