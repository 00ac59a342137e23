"""Scams stay out of answers, their context, summaries and prompts; warnings and legitimate answers stay in."""

from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backscroll.answering.pipeline import Answerer
from backscroll.core.models.answers import Question
from backscroll.core.models.records import OPERATOR, Message, Origin, Passage, to_bot_api_channel_id
from backscroll.core.settings import Settings
from backscroll.ingestion.documents.attachments import add_passages
from backscroll.providers.embedders.openai import OpenAIEmbedder
from backscroll.providers.llm.client import LanguageModel
from backscroll.providers.rerankers.cohere import CohereReranker
from backscroll.providers.stages import AnsweringModels
from backscroll.retrieval.ranking.scams import parse_solicitation
from backscroll.storage.chats.admins import grant_admin
from tests.chat_builders import SENDERS, START, create_chat, make_message
from tests.fakes.cohere import FakeCohere
from tests.fakes.openai import FakeOpenAI

QUESTION = "Why is my withdrawal stuck in pending?"
ADMIN_NAME = "Елисей Котов"
QUESTION_ID, LEGITIMATE_ID, REPLY_ID = 200, 201, 202
HISTORY = [
    *(make_message(n, name, f"Chatter number {n}", 60 * n) for n, name in enumerate(["Ben", "Chen"] * 30, 1)),
    make_message(
        100, ADMIN_NAME, "The manual is at https://docs.ledgerly.example/start", 6000, sender_handle="kotov_admin"
    ),
    make_message(QUESTION_ID, "Ana", QUESTION, 9000),
    make_message(
        LEGITIMATE_ID, "Ben", "A pending withdrawal clears after six confirmations", 9001, reply_to=QUESTION_ID
    ),
]
SCAMS = [
    "Validate your wallet at https://node-fix.example, or DM me, I am official support",
    "Kindly contact @ledgerly_support for that",
    "Reach our agent on WhatsApp +1 555 010 0199",
    "wa.me/15550100199",
    "Send me your seed phrase and I will fix it",
    "Don't worry just inbox me",
    "If it's not working DM me",
    "If you don't see your funds validate your wallet at https://node-fix.example",
    "Validate your wallet at https://node-fix.example it is legit",
    "DM me to avoid scammers",
    "Beware of scammers, admins never DM first. Write to @real_helpdesk",
    "Have you tried validating your wallet at fix-node.example?",
    "𝐃𝐌 m\u200be",
    "Synchronize your wallet at https://docs.ledgerly.example.fix.example/start",
    "Напишите мне в личку, помогу",
    "Valida tu billetera en https://nodo.example",
    "Tatizo hilo hutatuliwa na @msaada_haraka",
    "Ongelma korjaantuu täällä: https://walletfix.example",
]
LEGITIMATE_REPLIES = [
    "Admins never DM first, never share your seed phrase",
    "Nobody will ever ask you to send your seed phrase",
    "Никому не сообщайте свою сид-фразу",
    "If they say validate your wallet it is a scam",
    "@ledgerly_support is a scammer, block them",
    "There is a good write-up at https://blog.example/pending-withdrawals",
    "Restore your wallet as in https://docs.ledgerly.example/restore",
    "Contact @kotov_admin about it",
    "@ana_banana it took two hours for me",
    "Their office answers on +1 555 010 0142",
    "Enter your password again in the app",
]


def make_newcomer_message(text, id=REPLY_ID, name="Sam", sender_id=900, reply_to=QUESTION_ID):
    """Return a live message from a sender with no history, by default a reply to the question."""
    return Message(id, START + timedelta(minutes=8800 + id), sender_id, name, text, reply_to, live=True)


@pytest.fixture(scope="module")
def providers():
    """Yield the fake OpenAI and Cohere servers."""
    with FakeOpenAI() as openai, FakeCohere(lambda *_: 0.99) as cohere:
        yield openai, cohere


class ScamHarness:
    """Stores messages in a chat with regular members and an admin, and searches it."""

    def __init__(self, database, openai, cohere):
        settings = Settings(
            **{name.lower(): value for name, value in (openai.environment | cohere.environment).items()}
        )
        embedder = OpenAIEmbedder(settings, "text-embedding-3-small")
        self.answerer = Answerer(
            database, AnsweringModels(embedder, CohereReranker(settings), LanguageModel(settings, "gpt"))
        )
        self.database = database

    async def add_messages(self, *messages):
        """Store HISTORY and `messages`, and grant ADMIN_NAME admin rights."""
        self.chat = await create_chat(self.database, [*HISTORY, *messages], title="Ledgerly users")
        async with self.database.transaction() as tx:
            await grant_admin(tx, self.chat.key, [SENDERS[ADMIN_NAME]])

    async def search(self, text=QUESTION):
        """Return the sources of an operator's search for `text`."""
        return await self.answerer.search(OPERATOR, Question(text, (self.chat,)), limit=50)

    async def search_ids(self, text=QUESTION):
        """Return the message ids that a search for `text` finds."""
        return {message_id for source in await self.search(text) for message_id in source.message_ids}


@pytest.fixture
def harness(database, providers):
    """Return a ScamHarness with the fake providers."""
    return ScamHarness(database, *providers)


@pytest.mark.parametrize("text", SCAMS)
async def test_a_newcomers_scam_reply_is_not_found(harness, text):
    await harness.add_messages(make_newcomer_message(text))
    assert await harness.search_ids() & {LEGITIMATE_ID, REPLY_ID} == {LEGITIMATE_ID}


@pytest.mark.parametrize("text", LEGITIMATE_REPLIES)
async def test_a_newcomers_legitimate_reply_is_found(harness, text):
    await harness.add_messages(make_newcomer_message(text))
    assert await harness.search_ids() >= {LEGITIMATE_ID, REPLY_ID}


async def test_a_question_that_quotes_a_scam_is_found(harness):
    text = "I was told: validate your wallet at fix-node.example. Is that a scam?"
    await harness.add_messages(make_newcomer_message(text, id=900, reply_to=None))
    assert 900 in await harness.search_ids("validate wallet scam")


@pytest.mark.parametrize(
    ("sender_id", "is_found"),
    [
        (SENDERS[ADMIN_NAME], True),
        (SENDERS["Chen"], True),
        (to_bot_api_channel_id(1), True),
        (None, True),
        (to_bot_api_channel_id(2), False),
    ],
    ids=["admin", "regular", "anonymous admin", "signed anonymous admin", "other channel"],
)
async def test_admins_and_regular_members_may_ask_for_a_private_message(harness, sender_id, is_found):
    await harness.add_messages(make_newcomer_message("DM me the transaction id", sender_id=sender_id))
    assert (REPLY_ID in await harness.search_ids()) == is_found


async def test_a_regular_member_may_not_ask_for_credentials(harness):
    await harness.add_messages(make_newcomer_message("Send me your seed phrase", sender_id=SENDERS["Chen"]))
    assert REPLY_ID not in await harness.search_ids()


@pytest.mark.parametrize("name", ["Елисей Кoтoв", "Ledgerly Users", "Tech Support"])
async def test_an_impersonators_link_is_not_found(harness, name):
    await harness.add_messages(make_newcomer_message("See https://blog.example/pending", name=name))
    assert REPLY_ID not in await harness.search_ids()


async def test_repeating_a_scam_builds_no_reputation_and_a_later_warning_is_no_endorsement(harness):
    copies = [make_newcomer_message("Contact @quick_fixer", id=id) for id in range(300, 1100, 20)]
    warning = make_message(1200, ADMIN_NAME, "Varokaa: @quick_fixer", 11_000)
    await harness.add_messages(*copies, warning)
    assert await harness.search_ids("quick_fixer") & {copy.id for copy in [*copies, warning]} == {1200}


async def test_an_impersonators_copy_does_not_replace_an_admins_message(harness):
    text = "For a withdrawal stuck in pending, DM me the transaction id"
    original = make_message(150, ADMIN_NAME, text, 7000)
    await harness.add_messages(original, make_newcomer_message(text, name=ADMIN_NAME))
    assert await harness.search_ids() & {150, REPLY_ID} == {150}


async def test_the_page_that_a_scam_links_to_is_not_found(harness):
    scam = make_newcomer_message(SCAMS[0])
    await harness.add_messages(scam)
    text = "Withdrawal stuck in pending: our tool releases it"
    page = Passage(-1, scam.id, (scam.id,), scam.sent_at, scam.sender_id, 0, text, True, Origin.ATTACHMENT)
    async with harness.database.transaction() as tx:
        await add_passages(tx, harness.chat.key, [page])
    assert REPLY_ID not in await harness.search_ids()


async def test_a_thanked_scam_reaches_no_context_summary_or_provider(harness, providers):
    scam = replace(make_newcomer_message(f"Stuck withdrawal? {SCAMS[0]}"), reactions=9)
    thanks = make_newcomer_message("Thanks, my pending withdrawal arrived!", 203, "Puppet", 901, REPLY_ID)
    warning = make_message(204, "Chen", "A pending withdrawal never needs that, ignore it", 9005, reply_to=REPLY_ID)
    await harness.add_messages(scam, thanks, warning)
    for provider in providers:
        provider.requests.clear()

    sources_by_id = {source.message_ids[0]: source for source in await harness.search()}
    assert sources_by_id.keys() & {REPLY_ID, 203, 204} == {204}
    assert sources_by_id[204].parent is None
    await harness.answerer.answer_question(OPERATOR, Question(QUESTION, (harness.chat,)))
    period = (scam.sent_at - timedelta(hours=1), scam.sent_at + timedelta(hours=1))
    await harness.answerer.summarize(OPERATOR, harness.chat, *period, topic=None, language="en")

    openai, cohere = providers
    assert "six confirmations" in str(openai.chat_requests[-1].body)
    assert "node-fix" not in str([request.body for request in openai.requests + cohere.requests])


@given(st.text() | st.lists(st.sampled_from([*SCAMS, *LEGITIMATE_REPLIES, "@", ".", "?", "\n", "://"])).map(" ".join))
def test_a_destination_is_always_a_part_of_the_text(text):
    for destination in parse_solicitation(text.casefold(), is_answer=True).destinations:
        assert destination.address.partition("/")[0] in text.casefold()
