"""`people.is_admin` follows Telegram's list of administrators."""

from tests.bot.process import wait_until
from tests.chat_builders import make_export, make_export_record, write_export


def get_admin_ids(bot, group):
    """Wait until idle, then return the user ids of the stored admins of `group`."""
    bot.wait_until_idle()
    return {id for (id,) in bot.run_sql("SELECT id FROM people WHERE chat = $1 AND is_admin", bot.get_chat_key(group))}


def test_admins_are_read_on_joining_and_follow_promotions_and_demotions(bot, group, ann, ben, cat):
    wait_until(lambda: get_admin_ids(bot, group) == {ann.id}, "the creator to be marked")
    group.post_message(ben, "The rye starter is ready")
    for user in (ben, cat):
        group.set_status(ann, user, "administrator")
    assert get_admin_ids(bot, group) == {ann.id, ben.id, cat.id}

    for user in (ben, cat):
        group.set_status(ann, user, "member")
    assert get_admin_ids(bot, group) == {ann.id}
    assert bot.run_sql("SELECT name FROM people WHERE chat = $1 AND NOT is_admin", bot.get_chat_key(group)) == [
        ("Ben",)
    ]


def test_an_admin_who_appears_only_in_an_import_is_marked(bot, group, ann, tmp_path):
    wait_until(lambda: get_admin_ids(bot, group), "the creator to be marked")
    records = [make_export_record(1000, "Ana", "The oven is booked on Fridays", from_id=f"user{ann.id}")]
    path = write_export(tmp_path / "result.json", make_export(records, group.title, id=-group.id - 10**12))
    assert bot.run_cli("import", path, "--yes", "--no-wait").returncode == 0
    assert bot.run_sql("SELECT name FROM people WHERE chat = $1 AND is_admin", bot.get_chat_key(group)) == [("Ana",)]


def test_a_restart_finds_the_changes_that_telegram_did_not_report(bot, telegram, ann, ben):
    group = telegram.create_group("Millers", ann, [ben])
    group.statuses[ben.id] = "administrator"
    group.add_bot(ann, admin=False)
    bot.wait_until_idle()
    wait_until(lambda: get_admin_ids(bot, group) == {ann.id, ben.id}, "both admins to be marked")
    group.set_status(ann, ben, "member")
    bot.kill()
    bot.start()
    wait_until(lambda: get_admin_ids(bot, group) == {ann.id}, "the demotion to be stored")
