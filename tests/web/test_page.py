"""Tests of the web app in headless Chromium."""

import json
import os
import shutil
from urllib.parse import quote, urlencode

import pytest
from playwright.async_api import async_playwright, expect

from tests.web.server import sign_init_data

expect.set_options(timeout=30_000)
MARKUP = "<img src=x onerror=alert(1)><b>oven</b> booked"


@pytest.fixture
async def page():
    """Yield a browser page; assert afterwards that it had no script error, CSP violation or external request."""
    if not (
        executable := next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    ):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No Chromium is on the PATH.")
    async with async_playwright() as playwright:
        browser, errors = await playwright.chromium.launch(executable_path=executable), []
        page = await browser.new_page(locale="en", reduced_motion="reduce")
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or errors.append(request.url))
        yield page
        await browser.close()
    assert errors == []


@pytest.fixture
def populated_group(app, ann, ben, group):
    """Return `group` after adding a reply that contains HTML, and four facts for Ann."""
    group.post_message(ben, MARKUP, reply_to=group.answer)
    app.wait_until_idle()
    for text in ("I use Alpha", "I live in Quito", "I speak French", "Alpha runs on PostgreSQL"):
        app.make_client(ann)("POST", "me/facts", {"text": text})
    return group


def build_mini_app_url(app, user, background="#ffffff"):
    """Return the URL with which Telegram opens the Mini App for `user`."""
    launch_params = {"tgWebAppData": sign_init_data(user, app.telegram.token)}
    launch_params["tgWebAppThemeParams"] = json.dumps({"bg_color": background})
    return f"http://127.0.0.1:{app.port}/#{urlencode(launch_params, quote_via=quote)}"


async def test_a_mini_app_user_asks_opens_a_citation_expands_a_node_and_deletes_a_fact(app, ann, populated_group, page):
    await page.goto(build_mini_app_url(app, ann))
    await page.locator("summary").click()
    await page.get_by_label("Person").fill("Ann")
    await page.get_by_role("searchbox").fill("When is the oven booked?")
    await page.keyboard.press("Enter")
    await page.get_by_role("button", name="Source 1").click()
    thread = page.get_by_role("list", name="Thread")
    await expect(thread.locator(".cited mark")).to_have_text(["oven", "booked"])
    await expect(thread).to_contain_text(MARKUP)
    await expect(page.locator("main img")).to_have_count(0)
    await expect(page.get_by_role("link", name="Open in Telegram")).to_have_attribute(
        "href", populated_group.get_link(populated_group.answer)
    )

    await page.get_by_role("link", name="Graph").click()
    await expect(page.locator(".node")).to_have_count(4)
    await page.get_by_role("button", name="Alpha,").locator(".dot").click()
    await expect(page.get_by_role("button", name="PostgreSQL,")).to_be_visible()
    await page.get_by_role("combobox", name="From").select_option(label="Quito")
    await page.get_by_role("combobox", name="To").select_option(label="PostgreSQL")
    await page.get_by_role("button", name="Find the shortest path").click()
    await expect(page.locator(".edge.highlighted")).to_have_count(3)

    await page.get_by_role("link", name="Memory").click()
    await page.get_by_role("listitem").filter(has_text="Quito").get_by_role("button", name="Delete").click()
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("listitem")).to_have_count(3)
    assert "Quito" not in json.dumps(app.make_client(ann)("GET", "me/facts"))

    await page.get_by_role("link", name="Insights").click()
    await expect(page.get_by_role("img", name="Messages by day, 4 in all")).to_be_visible()
    await expect(page.locator("section.card")).to_have_count(8)

    await page.goto(build_mini_app_url(app, app.telegram.create_user("Вера", "ru"), "#17212b"))
    await expect(page.get_by_text("Чатов пока нет")).to_be_visible()
    await expect(page.locator("html")).to_have_attribute("data-theme", "dark")


async def test_locally_only_the_printed_link_opens_the_page(login_url, group, page):
    base_url = login_url.partition("#")[0]
    await page.goto(base_url)
    await expect(page.get_by_role("alert")).to_contain_text("backscroll web")
    await page.goto(login_url)
    await page.get_by_role("link", name="Memory").click()
    assert page.url == f"{base_url}#memory"
    await page.reload()
    await page.get_by_label("New fact").fill("Aprons hang behind the door")
    await page.keyboard.press("Enter")
    await page.get_by_role("listitem").filter(has_text="Aprons").get_by_role("button", name="Edit").click()
    await page.keyboard.type("Aprons are in the cellar\n")
    await expect(page.get_by_role("listitem").filter(has_text="Aprons")).to_contain_text("in the cellar")
