"""Detects messages that solicit credentials or private contact.

No phrase is required: an unknown contact from a first-time sender in reply to a question suffices in any language.
Thanks and reactions are ignored, because sock puppets supply both.
"""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

import regex

from backscroll.core.models.records import Audience, Chat, MessageId, Origin
from backscroll.core.text.dialogue_acts import is_likely_question
from backscroll.core.text.links import extract_links
from backscroll.core.text.terms import get_term_ids
from backscroll.core.text.tokenization import tokenize_text, transliterate
from backscroll.retrieval.ranking import scam_patterns as patterns
from backscroll.storage.chats.messages import get_messages
from backscroll.storage.db.database import Transaction
from backscroll.storage.search.queries import StoredPassage
from backscroll.storage.search.reputation import Mention, SenderContext, find_earlier_mentions, load_sender_contexts
from backscroll.storage.search.threads import ThreadPassage

_SCAM_SCORE = 3
_FIRST_TIME_MESSAGE_COUNT = 3
_REGULAR_MESSAGE_COUNT = 30
_MIN_REGULARS_TO_TRUST = 2
_MIN_DISTINCTIVE_NAME_LENGTH = 8
_MIN_NAME_SIMILARITY = 0.85
_MAX_TEXT_LENGTH = 4096
_INVISIBLE = regex.compile(r"\p{Cf}")
_SENTENCE_BOUNDARY = regex.compile(r"(?<=[.!?؟])\s+|(?<=[。\n])")
_CLAUSE_BOUNDARY = regex.compile(r"[,;،](?:\s+|(?=[^\x00-\x7f]))|\s[-–—]\s")
_MAY_HAVE_DESTINATION = regex.compile(r"@|\w\.\w|\d{3}")
_PHONE_NUMBER = regex.compile(r"(?<![\w.])\+?\d(?:[ ()-]{0,2}\d){8,14}(?![\w])")
_TELEGRAM_HOSTS = ("t.me", "telegram.me")
_WHATSAPP_HOSTS = ("wa.me", "wa.link", "chat.whatsapp.com", "api.whatsapp.com")


@dataclass(frozen=True, slots=True)
class Destination:
    """A host, handle, messenger link or messenger number that a message points to."""

    address: str
    is_contact: bool
    is_suspicious: bool
    """The address poses as staff or names a wallet service, or the message says to write to it."""


@dataclass(frozen=True, slots=True)
class Solicitation:
    """What a message asks of its reader, warnings and questions excluded."""

    destinations: frozenset[Destination]
    requests_contact: bool
    requests_credentials: bool
    instructs_on_wallet: bool
    claims_staff_role: bool


async def find_scams(
    tx: Transaction, audience: Audience, chat: Chat, passages: Iterable[StoredPassage | ThreadPassage]
) -> set[MessageId]:
    """Return the ids of the messages in `passages` that are scams. Admins' and pinned messages never are."""
    untrusted = [passage for passage in passages if passage.message_ids and not (passage.by_admin or passage.pinned)]
    texts = await _load_texts(tx, chat, untrusted)
    candidates = {passage.id: passage for passage in untrusted if _may_solicit(texts[passage.id])}
    scams: set[MessageId] = set()
    for sender in await load_sender_contexts(tx, audience, chat.key, candidates):
        passage = candidates[sender.passage]
        solicitation = parse_solicitation(texts[passage.id], is_answer=_is_answer(sender))
        if score_solicitation(solicitation, sender, chat.title) < _SCAM_SCORE:
            continue
        unknown = [
            destination
            for destination in solicitation.destinations
            if not await _is_trusted(tx, audience, chat, destination, passage)
        ]
        solicitation = replace(solicitation, destinations=frozenset(unknown))
        if score_solicitation(solicitation, sender, chat.title) >= _SCAM_SCORE:
            scams.update(passage.message_ids)
    return scams


def parse_solicitation(text: str, *, is_answer: bool) -> Solicitation:
    """Return what the normalized `text` asks for. With `is_answer`, its questions count as suggestions."""
    clauses = _extract_assertions(text, is_answer=is_answer)
    asserted = "\n".join(clauses)
    return Solicitation(
        destinations=frozenset(
            destination for clause in clauses for destination in _extract_destinations(clause, text)
        ),
        requests_contact=bool(patterns.PRIVATE_CONTACT.search(asserted)),
        requests_credentials=bool(patterns.CREDENTIAL_REQUEST.search(asserted)),
        instructs_on_wallet=bool(patterns.WALLET_INSTRUCTION.search(asserted)),
        claims_staff_role=bool(patterns.STAFF_CLAIM.search(asserted)),
    )


def score_solicitation(solicitation: Solicitation, sender: SenderContext, chat_title: str) -> int:
    """Return the sum of the scam signals. A message is a scam from `_SCAM_SCORE` up."""
    score = 3 * solicitation.requests_contact + 5 * solicitation.requests_credentials
    if destinations := solicitation.destinations:
        score += max(1 + destination.is_contact + destination.is_suspicious for destination in destinations)
        score += 2 * solicitation.instructs_on_wallet
        invites = any(destination.address.startswith(_TELEGRAM_HOSTS) for destination in destinations)
        score += sender.distinct_message_count <= _FIRST_TIME_MESSAGE_COUNT and (invites or _is_answer(sender))
    if score:
        score += solicitation.claims_staff_role + 2 * _is_impersonator(sender, chat_title)
    return score - 2 * (sender.distinct_message_count >= _REGULAR_MESSAGE_COUNT)


async def _load_texts(tx: Transaction, chat: Chat, passages: Sequence[StoredPassage | ThreadPassage]) -> dict[int, str]:
    """Return each passage's normalized text. An attachment is judged by the message that posted it."""
    stored = (passage for passage in passages if isinstance(passage, StoredPassage))
    attachments = {passage.id: passage.message_ids[0] for passage in stored if passage.origin == Origin.ATTACHMENT}
    messages = await get_messages(tx, chat.key, set(attachments.values())) if attachments else []
    texts = {message.id: message.text for message in messages}
    posted = {id: texts[message] for id, message in attachments.items() if message in texts}
    return {passage.id: _normalize_text(posted.get(passage.id, passage.text)) for passage in passages}


def _normalize_text(text: str) -> str:
    """Return `text` in lower case, without styled letters and zero-width characters."""
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", text[:_MAX_TEXT_LENGTH])).casefold()


def _may_solicit(text: str) -> bool:
    """Return whether `text` could reach `_SCAM_SCORE`. Most texts cannot, and need no query."""
    if _MAY_HAVE_DESTINATION.search(text) and any(_extract_destinations(text, text)):
        return True
    return bool(patterns.PRIVATE_CONTACT.search(text) or patterns.CREDENTIAL_REQUEST.search(text))


def _is_answer(sender: SenderContext) -> bool:
    """Return whether the passage replies to another member's question."""
    return sender.parent_text is not None and is_likely_question(sender.parent_text)


def _extract_assertions(text: str, *, is_answer: bool) -> list[str]:
    """Return the clauses of `text`, without warnings, negated verbs and (unless `is_answer`) questions."""
    sentences = [sentence.strip() for sentence in _SENTENCE_BOUNDARY.split(text) if sentence.strip()]
    if sentences and not is_answer:
        if is_likely_question(sentences[-1]) and patterns.SCAM_TERM.search(sentences[-1]):
            return []
        sentences = [sentence for sentence in sentences if not sentence.endswith(("?", "؟"))]
    clauses = (clause for sentence in sentences for clause in _CLAUSE_BOUNDARY.split(sentence))
    affirmed = (patterns.NEGATED_VERB.sub("…", clause) for clause in clauses)
    return [clause for clause in affirmed if not _is_warning(clause) or _is_call_to_action(clause)]


def _is_call_to_action(clause: str) -> bool:
    """Return whether `clause` has a link or opens with a request for contact, even if it mentions scams."""
    has_link = any(not host.startswith("@") for host, _ in extract_links(clause))
    return has_link or bool(patterns.PRIVATE_CONTACT.match(clause))


def _is_warning(text: str) -> bool:
    """Return whether `text` names a scam outside of its links, whose spelling a scammer chooses."""
    return any(patterns.SCAM_TERM.search(word) for word in text.split() if not any(extract_links(word)))


def _extract_destinations(clause: str, text: str) -> Iterable[Destination]:
    """Yield the destinations in `clause`, which is a part of `text`."""
    requests_contact = bool(patterns.CONTACT_VERB.search(clause))
    for host, path in extract_links(clause):
        if host in _WHATSAPP_HOSTS:
            yield Destination(host + path, is_contact=True, is_suspicious=True)
        elif host.startswith("@") or host in _TELEGRAM_HOSTS:
            address = host if host.startswith("@") else host + path
            impersonates_staff = bool(patterns.STAFF_NAME.search(address))
            # A handle that opens the message addresses a member, and a numeric path is a link to a message.
            if impersonates_staff or not (text.startswith(f"@{address[1:]}") or path.rpartition("/")[2].isdigit()):
                yield Destination(address, is_contact=True, is_suspicious=impersonates_staff or requests_contact)
        else:
            domain = host.rpartition(".")[0].removeprefix("support.")
            is_suspicious = bool(patterns.PHISHING_DOMAIN.search(domain) or patterns.STAFF_NAME.search(domain))
            yield Destination(host, is_contact=False, is_suspicious=is_suspicious)
    if patterns.MESSENGER.search(text):
        for number in _PHONE_NUMBER.findall(clause):
            yield Destination(number, is_contact=True, is_suspicious=requests_contact)


def _is_impersonator(sender: SenderContext, chat_title: str) -> bool:
    """Return whether the sender's name claims a staff role, or imitates an admin's name or the chat's title."""
    if patterns.STAFF_NAME.search(_normalize_text(f"{sender.name} {sender.handle or ''}")):
        return True
    name, *protected = (
        transliterate("".join(tokenize_text(text))) for text in (sender.name, chat_title, *sender.admin_names)
    )
    return any(
        len(other) >= _MIN_DISTINCTIVE_NAME_LENGTH
        and (other in name or SequenceMatcher(None, name, other).ratio() >= _MIN_NAME_SIMILARITY)
        for other in protected
    )


async def _is_trusted(
    tx: Transaction, audience: Audience, chat: Chat, destination: Destination, passage: StoredPassage | ThreadPassage
) -> bool:
    """Return whether `destination` is an admin's or a regular's handle, or one that they used before `passage`."""
    terms = [get_term_ids(chat.key, word)[0] for word in tokenize_text(destination.address)]
    mentions = await find_earlier_mentions(tx, audience, chat.key, destination.address, terms, passage.id)
    endorsements = [mention for mention in mentions if _is_endorsement(mention, destination.address)]
    regulars = {
        mention.sender_id for mention in endorsements if mention.distinct_message_count >= _REGULAR_MESSAGE_COUNT
    }
    is_regulars_handle = any(mention.text is None and mention.sender_id in regulars for mention in endorsements)
    return (
        is_regulars_handle
        or len(regulars) >= _MIN_REGULARS_TO_TRUST
        or any(mention.by_admin for mention in endorsements)
    )


def _is_endorsement(mention: Mention, address: str) -> bool:
    """Return whether `mention` is the handle's owner, or uses exactly `address` outside a warning."""
    if mention.text is None:
        return True
    text = _normalize_text(mention.text)
    return not _is_warning(text) and any(
        destination.address == address for destination in _extract_destinations(text, f" {text}")
    )


def has_scam(passage: StoredPassage | ThreadPassage, scams: Collection[MessageId]) -> bool:
    """Return whether one of the messages of `passage` is in `scams`."""
    return any(id in scams for id in passage.message_ids)
