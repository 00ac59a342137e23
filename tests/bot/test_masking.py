"""Credentials stay in the stored messages, and reach neither Telegram nor a model provider."""

import json

from backscroll.core.masking.masks import MASK
from tests.bot.process import wait_until
from tests.credentials import make_seed_words, make_token


def test_a_pasted_password_is_stored_but_neither_quoted_nor_sent_to_providers(bot, group, ben, cat, openai, cohere):
    password, token = make_token(12), f"ghp_{make_token(36)}"
    config = f"The oven node config is rpcpassword={password} with port 8332"
    group.post_message(cat, config, age_seconds=600)
    bot.wait_until_idle()
    wait_until_embedded(bot, group)
    reply = group.ask(ben, f"/ask oven node config {token}")
    search_results = group.ask(ben, f"/search oven node config {token}")

    assert f"rpcpassword={MASK} with port 8332" in reply.text
    assert f"rpcpassword={MASK} with port 8332" in search_results.text
    outgoing_text = (
        json.dumps([request.body for request in openai.requests + cohere.requests]) + reply.text + search_results.text
    )
    assert password not in outgoing_text and token not in outgoing_text
    assert bot.get_stored_texts(group)[0] == config
    assert bot.find_tables_containing(password) == ["messages"]


def test_a_seed_phrase_sent_word_by_word_is_removed_from_the_index(bot, group, ben, cat):
    words = make_seed_words(seed=3)
    group.post_message(cat, "My wallet shows no balance, can somebody check it")
    for word in words:
        group.post_message(cat, word)
        bot.wait_until_idle()
    indexed_text = " ".join(
        text for (text,) in bot.run_sql("SELECT text FROM passages WHERE chat = $1", bot.get_chat_key(group))
    )
    assert "wallet shows no balance" in indexed_text
    assert not set(indexed_text.split()) & set(words)


def wait_until_embedded(bot, group):
    """Block until every passage of `group` has been sent to the embedder."""
    wait_until(
        lambda: not bot.run_sql("SELECT FROM waiting WHERE chat = $1", bot.get_chat_key(group)), "the passages' vectors"
    )
