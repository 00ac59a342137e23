"""Erasure when only a name links messages to a user, as after an HTML import."""

from dataclasses import replace

from backscroll.core.models.records import ChatKind, to_bot_api_channel_id
from backscroll.core.models.senders import derive_sender_id
from backscroll.maintenance.chat_upgrade import upgrade_to_supergroup
from backscroll.maintenance.privacy.erasure import erase_messages_by_name, opt_in_user, opt_out_user
from backscroll.maintenance.privacy.user_erasure import erase_user
from backscroll.maintenance.privacy.user_export import collect_user_data
from backscroll.maintenance.privacy.user_names import count_name_only_messages, find_user_names
from tests.chat_builders import SENDERS, create_chat, fetch_rows, make_message

ANA_ID = SENDERS["Ana"]


def make_name_only_message(message_id, sender, text):
    """Return a message whose sender id is derived from the name `sender`."""
    return replace(make_message(message_id, sender, text), sender_id=derive_sender_id(sender))


def make_forward(message_id, text, origin_id=None):
    """Return Ben's forward of a message from somebody named Ana, whose user id is `origin_id`."""
    return make_message(message_id, "Ben", text, forwarded_from="Ana", forwarded_from_id=origin_id)


MESSAGES = [
    make_message(1, "Ana", "hers"),
    make_forward(2, "hers, forwarded", ANA_ID),
    make_forward(3, "a namesake's, forwarded", 999),
    make_name_only_message(4, "Ana", "by name"),
    make_forward(5, "forwarded by name"),
]


async def erase_ana(database, **options):
    """Erase Ana's data and return her names by chat."""
    async with database.transaction() as tx:
        user_names = await find_user_names(tx, ANA_ID, "Ana", ())
    await erase_user(database, user_names, **options)
    return user_names


async def get_message_texts(database, chat):
    """Return the texts of the messages stored in `chat`, ordered by id."""
    return [
        text
        for (text,) in await fetch_rows(database, "SELECT text FROM messages WHERE chat = :c ORDER BY id", c=chat.key)
    ]


async def test_user_exports_and_erases_only_messages_with_their_id(database):
    chat = await create_chat(database, MESSAGES)
    async with database.transaction() as tx:
        [group] = (await collect_user_data(tx, await find_user_names(tx, ANA_ID, "Ana", [chat.key])))["groups"]
    assert [message["text"] for message in group["messages"]] == ["hers"]

    user_names = await erase_ana(database)
    await create_chat(
        database,
        [*MESSAGES[:1], make_forward(2, "hers, in an older export"), make_name_only_message(6, "Ana", "kept out")],
    )
    assert await get_message_texts(database, chat) == [message.text for message in MESSAGES[2:]]
    async with database.transaction() as tx:
        assert await count_name_only_messages(tx, user_names, [chat.key]) == 2
    assert await get_message_texts(database, await create_chat(database, MESSAGES, 2)) == [
        message.text for message in MESSAGES[2:]
    ]


async def test_the_operator_erases_by_name_everywhere_but_not_under_another_id(database):
    chat = await create_chat(database, MESSAGES[1:])
    await erase_ana(database, confirmed_names=["ana"])
    assert (
        await get_message_texts(database, chat)
        == await get_message_texts(database, await create_chat(database, MESSAGES, 2))
        == [MESSAGES[2].text]
    )


async def test_admin_erasure_by_name_persists_after_an_opt_in(database):
    chat = await create_chat(database, MESSAGES)
    async with database.transaction() as tx:
        await opt_out_user(tx, chat.key, 777, ["Ana"])
        assert await erase_messages_by_name(tx, chat.key, derive_sender_id("Ana")) == 2
        await opt_in_user(tx, chat.key, 777)
    await create_chat(database, [*MESSAGES, make_name_only_message(6, "Ana", "kept out")])
    assert await get_message_texts(database, chat) == [message.text for message in MESSAGES[:3]]


async def test_unverified_name_erases_nothing_when_two_chats_are_merged(database):
    basic, upgraded = (
        await create_chat(database, [], 5, ChatKind.BASIC_GROUP),
        await create_chat(database, MESSAGES[3:4], 6),
    )
    async with database.transaction() as tx:
        await opt_out_user(tx, basic.key, 777, ["Ana"])
        await upgrade_to_supergroup(tx, -5, to_bot_api_channel_id(6))
    assert await get_message_texts(database, upgraded) == ["by name"]
