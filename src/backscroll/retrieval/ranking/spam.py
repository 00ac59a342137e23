"""Detects spam and bot boilerplate, which match many questions and answer none."""

import regex

from backscroll.storage.search.queries import StoredPassage

_MIN_TRUSTED_MESSAGES = 30
_SPAM_OFFER = regex.compile(
    r"\b(?:earn(?:ed|ing|ings)? (?:up to |over )?[$€£]?\d|guaranteed|passive income|double your"
    r"|(?:daily|weekly|huge) profits?|giveaway|airdrop|free (?:money|signals|btc|bitcoin)|vip|casino|forex"
    r"|promo code|\d+% off|limited offer|buy now|cheap followers"
    r"|gan(?:a|e|ar) (?:dinero|hasta)|ingresos? (?:pasivos?|extra)|garantizad\w+|trabaj\w desde casa"
    r"|заработ(?:ок|ка|ай)\w*|подработк\w+|доход\w* от|без вложений|казино|промокод\w*|набира\w+ людей)",
    regex.IGNORECASE,
)
_CALL_TO_ACTION = regex.compile(
    r"\b(?:(?:dm|pm|inbox|message|contact|text) me|click|join (?:now|us|my|our|here)|whatsapp|sign up now"
    r"|escr[ií]be(?:me|nos)|al privado|[uú]nete|в (?:лс|личку|личные)|пиши(?:те)? (?:мне|\+)|переходи\w*|жми\w*)"
    r"|t\.me/|wa\.me/|bit\.ly/",
    regex.IGNORECASE,
)
_MODERATION_NOTICE = regex.compile(
    r"\b(?:welcome|captcha|banned|muted|kicked|warn(?:ed|ings)|joined|you are (?:not a (?:ro)?bot|human)"
    r"|bienvenid\w+|expulsad\w+|silenciad\w+|добро пожаловать|капч\w+|забанен\w*|заблокирован\w*|не (?:ро)?бот)",
    regex.IGNORECASE,
)
_BOT_NAME = regex.compile(r"(?:\b|_|(?<=\p{Ll})(?=B))(?i:bot|бот)$")


def is_spam(passage: StoredPassage, sender_message_count: int) -> bool:
    """Return whether `passage` is an advertisement or a bot's moderation notice.

    Favors precision: regular members also discuss giveaways, and bots also post answers that admins wrote.
    """
    if not passage.is_chat_message or passage.pinned:
        return False
    text = passage.text
    if (passage.handle or "").lower().endswith("bot") or _BOT_NAME.search(passage.author):
        return passage.thanks_score < 1 and bool(_MODERATION_NOTICE.search(text))
    if passage.by_admin:
        return False
    is_untrusted = sender_message_count < _MIN_TRUSTED_MESSAGES or passage.duplicate_count > 2
    return is_untrusted and bool(_CALL_TO_ACTION.search(text) and _SPAM_OFFER.search(text))
