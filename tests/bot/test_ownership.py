"""Claiming the bot through the link that `backscroll run` prints."""

from tests.bot.process import BotProcess
from tests.fakes.telegram import FakeTelegram


def test_only_the_printed_link_makes_an_owner_and_only_once(database_url, hosted_settings):
    with FakeTelegram() as telegram, BotProcess(telegram, database_url, **hosted_settings) as bot:
        stranger, operator = telegram.create_user("Mallory"), telegram.create_user("Olga")
        unapproved_group = bot.join_group("Spam", stranger)
        operators_group = bot.join_group("Bakers", operator)
        assert "the link that I printed" in operators_group.bot_messages[-1].text
        assert "Only whoever runs me" in stranger.press_button(operators_group.bot_messages[-1], "Approve")
        assert "not mine" in stranger.ask("/start owner-" + "0" * 32).text

        (claim_command,) = bot.claim_commands
        assert claim_command.split()[1] not in bot.log
        assert "You are my owner" in operator.ask(claim_command).text
        assert "I store its messages" in operators_group.wait_for_message().text
        bot.wait_until_idle()
        assert "used already" in stranger.ask(claim_command).text
        assert "waiting for whoever runs me" in unapproved_group.ask(stranger, "/ask What was said?").text

        bot.kill()
        bot.start()
        assert bot.claim_commands == [claim_command]
        assert "only" not in operator.press_button(unapproved_group.bot_messages[0], "Approve").lower()


def test_with_owner_ids_no_link_is_printed(bot):
    assert bot.claim_commands == []
