def test_with_local_models_the_reply_quotes_and_links_the_message_that_answers(local_bot):
    telegram = local_bot.telegram
    ben, cat, dan = (telegram.create_user(name) for name in ("Ben", "Cat", "Dan"))
    group = telegram.create_group("Makers", local_bot.owner, [ben, cat, dan])
    group.add_bot(local_bot.owner)
    assert "/optout" in group.wait_for_message().text
    group.post_message(cat, "Good morning everyone!")
    group.post_message(cat, "I finished the oak bookshelf yesterday, photos soon")
    question = group.post_message(ben, "What is the wifi password in the workshop?")
    answer = group.post_message(cat, "It is sawdust42, all lower case", reply_to=question)
    group.post_message(ben, "Thanks!")
    group.post_message(dan, "The laser cutter is out of order until Monday")

    (reply,) = local_bot.collect_replies(group, dan, "/ask What's the password for the workshop wifi?")

    assert reply.is_public
    assert reply.links[0] == group.get_link(answer)
    assert reply.get_entity_texts("blockquote")[0] == "It is sawdust42, all lower case"
    assert reply.text.startswith("Cat, ")
    assert "What is the wifi password in the workshop?" in reply.text


def test_with_openai_and_cohere_the_reply_is_generated_and_its_citation_links_the_message(
    bot, group, ben, cat, openai, cohere
):
    group.post_message(ben, "The flour delivery comes on Tuesdays")
    answer = group.post_message(cat, "The big oven is booked every Friday")

    (reply,) = bot.collect_replies(group, ben, "/ask When is the big oven booked?")

    assert reply.text.startswith("The big oven is booked every Friday [1]")
    assert reply.get_entity_texts("text_link")[0] == "[1]"
    assert set(reply.links) == {group.get_link(answer)}
    assert "booked every Friday" in openai.chat_requests[-1].prompt
    assert any("booked every Friday" in document for document in cohere.requests[-1].body["documents"])
