"""Replacing, restoring and expiry, through the API and the page."""

from playwright.async_api import expect

from tests.credentials import make_token
from tests.web.test_page import build_mini_app_url, page  # noqa: F401


def list_expiries(caller, path):
    """Return each fact's expiry by its text."""
    return {fact["text"]: fact["expires"] for fact in caller("GET", path)["facts"]}


def test_the_api_keeps_both_notes_until_one_is_replaced(app, ann, ben, group):
    admin, path = app.make_client(ann), f"{group.path}/facts"
    old = admin("POST", path, {"text": "Open port 9735"})
    new = admin("POST", path, {"text": "Open port 8333 for 30d"})
    assert [fact["text"] for fact in new["similar"]] == ["Open port 9735"]
    replace_path = f"{path}/{new['id']}/replace"
    assert app.make_client(ben).request_error("POST", replace_path, {"old": old["id"]})[0] == 403
    assert admin.request_error("POST", replace_path, {"old": new["id"]}) == (404, "not-found")
    assert list_expiries(admin, path) == {"Open port 9735": None, "Open port 8333": new["expires"]}

    admin("POST", replace_path, {"old": old["id"]})
    admin("DELETE", f"{path}/{new['id']}/expiry")
    assert list_expiries(admin, path) == {"Open port 8333": None}
    found = admin("POST", f"{group.path}/search", {"text": "port"})["passages"]
    assert [passage["text"] for passage in found if passage["origin"] == "note"] == ["Open port 8333"]


def test_a_suffix_that_was_stored_as_text_survives_an_edit(group, operator_client):
    path = f"{group.path}/facts"
    note = operator_client("POST", path, {"text": "Trolls are muted for 24h", "permanent": True})
    operator_client("PUT", f"{path}/{note['id']}", {"text": "Spammers are muted for 24h"})
    assert list_expiries(operator_client, path) == {"Spammers are muted for 24h": None}


def test_a_credential_in_a_note_is_stored_whole_and_masked_for_members(app, ann, ben, group):
    token, path = f"ghp_{make_token(36)}", f"{group.path}/facts"
    app.make_client(ann)("POST", path, {"text": f"The deploy token is {token}"})
    assert list_expiries(app.make_client(ann), path) == {f"The deploy token is {token}": None}
    shown = [str(app.make_client(ben)("GET", path)), group.ask(ben, "/memory").text]
    assert all("The deploy token is" in text for text in shown)
    assert not any(token in text for text in [*shown, str(app.make_client(ben)("GET", f"{group.path}/graph"))])


async def test_the_page_offers_to_undo_to_replace_and_to_remove_an_expiry(app, ann, group, page):  # noqa: F811
    async def add_fact(text):
        await page.get_by_label("New fact").fill(text)
        await page.keyboard.press("Enter")
        await expect(page.get_by_label("New fact")).to_have_value("")

    async def click_button(name, notice):
        await page.get_by_role("button", name=name).first.click()
        await expect(page.locator(".done")).to_have_text(notice)

    caller, path = app.make_client(ann), f"{group.path}/facts"
    caller("POST", path, {"text": "Rules:\nno ads"})
    await page.goto(build_mini_app_url(app, ann))
    await page.get_by_role("link", name="Memory").click()
    await add_fact("I live in Quito")
    await add_fact("I moved to Lima")
    await expect(page.get_by_role("listitem")).to_contain_text(["Instead of: I live in Quito"])
    await click_button("Undo", "The earlier fact is back.")
    assert list_expiries(caller, "me/facts") == {"I live in Quito": None}

    await page.get_by_role("button", name="Group notes").click()
    await page.get_by_role("listitem").filter(has_text="Rules").get_by_role("button", name="Edit").click()
    await click_button("Save", "Saved.")
    await add_fact("Admin - A")
    await add_fact("Admin - B")
    await expect(page.get_by_role("listitem")).to_have_count(3)
    await click_button("Replace it", "Replaced.")
    await add_fact("Trolls are muted for 24h")
    await click_button("is part of the text", "It no longer expires.")
    await add_fact("The hall is closed for 3d")
    await click_button("Don’t expire", "It no longer expires.")
    expected = ["Rules:\nno ads", "Admin - B", "Trolls are muted for 24h", "The hall is closed"]
    assert list_expiries(caller, path) == dict.fromkeys(expected)
