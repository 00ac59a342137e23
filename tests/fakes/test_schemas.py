"""The fakes' responses match the SDKs' types. The product parses less strictly and would miss a mismatch."""

import openai
import pytest
from aiogram.types import Message, Update
from cohere.v2.types import V2RerankResponse

from tests.fakes import cohere
from tests.fakes.loopback import RecordedRequest
from tests.fakes.openai import API_KEY, FakeOpenAI
from tests.fakes.telegram import FakeTelegram


def test_fake_updates_and_messages_validate_against_aiogram_types():
    telegram = FakeTelegram()
    telegram.call_method("getUpdates", {"allowed_updates": list(Update.model_fields)})
    ann, ben = telegram.create_user("Ann"), telegram.create_user("Ben")
    forum, basic_group = (
        telegram.create_group("Forum", ann, [ben], forum=True),
        telegram.create_group("Old", ann, kind="group"),
    )
    channel = telegram.create_group("News", ann, kind="channel")
    for chat in (forum, basic_group, channel):
        chat.add_bot(ann)
        chat.edit_message(chat.post_message(chat, "Signed by the chat"), "Edited")
    forum.post_message(
        ben, "/ask me", reply_to=forum.post_message(ann, "In a topic", topic=forum.create_topic(ann, "Help"))
    )
    for status in ("restricted", "restricted and gone", "kicked", "left"):
        forum.set_status(ann, ben, status)
    basic_group.upgrade(ann)
    event_types = {Update.model_validate(update).event_type for update in telegram.pending_updates}
    assert event_types >= {"message", "edited_message", "channel_post", "chat_member", "my_chat_member"}

    ephemeral_parameters = {
        "chat_id": forum.id,
        "text": "Hi",
        "ephemeral_message_parameters": {"receiver_user_id": ann.id},
    }
    assert Message.model_validate(telegram.call_method("sendMessage", ephemeral_parameters)).receiver_user.id == ann.id


@pytest.mark.parametrize("stream", [False, True])
def test_fake_openai_responses_pass_strict_sdk_validation(stream):
    with (
        FakeOpenAI(lambda _: "Hi") as server,
        openai.OpenAI(base_url=server.url, api_key=API_KEY, _strict_response_validation=True) as client,
    ):
        options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
        reply = client.chat.completions.create(
            model="gpt-6-luna", messages=[{"role": "user", "content": "?"}], **options
        )
        assert (list(reply)[-1] if stream else reply).usage.completion_tokens == 1
        embedding_response = client.embeddings.create(
            model="text-embedding-3-small", input=["Hi"], encoding_format="float"
        )
        assert len(embedding_response.data[0].embedding) == 1536


def test_fake_cohere_response_validates_against_the_sdk_type():
    request = RecordedRequest("/v2/rerank", {"model": "rerank-v3.5", "query": "red", "documents": ["blue", "red"]})
    reply = V2RerankResponse.model_validate(cohere.FakeCohere().respond(request, cohere.API_KEY).body)
    assert [result.index for result in reply.results] == [1, 0]
