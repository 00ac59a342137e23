"""Rule-based dialogue act detection: greetings, thanks, agreement, questions and jokes."""

from itertools import filterfalse

import regex

from backscroll.core.memoization import cache_by_word
from backscroll.core.text.tokenization import tokenize_text

_THANKS = """
    thanks thank thx thnx thanx tnx ty tysm tq thankyou cheers appreciate appreciated
    gracias agradezco obrigado obrigada valeu merci danke grazie teşekkürler
    спасибо спасибки спасиб спс пасиб пасибо благодарю благодарочка сенкс спасибочки дякую
    谢谢 謝謝 多谢 感谢 ありがとう ありがとうございます 감사합니다 شكرا
"""
_GREETINGS = """
    hi hello hey heya hiya howdy yo greetings morning afternoon evening night gm gn bye goodbye welcome
    hola buenas buenos saludos adiós adios chao bienvenido bienvenida bienvenidos olá oi bonjour salut hallo ciao
    привет приветствую приветик здравствуйте здравствуй здрасте добрый доброе доброго доброй салют хай пока ку привіт
    你好 大家好 您好 こんにちは おはよう こんばんは 안녕하세요 مرحبا
"""
_REACTIONS = """
    ok okay okey oki k kk lol lmao rofl haha wow oh ah hm um cool nice great awesome perfect got np
    vale genial perfecto entendido
    ок окей оки понял поняла понятно ясно круто супер отлично класс лол кек ого хм ох ах эх
"""
# These are small talk only beside a word from the lists above: "good" or "day" alone may answer something.
_FILLER_WORDS = """
    a all and again advance bro buddy day dear everybody everyone folks for friend friends good guys have help i in it
    lot man many mate much people sir so team the there u very you your s info reply answer admin admins
    amigo amigos amiga ayuda chicos de día días dia dias gente grupo la mil muchas muchísimas noches por tardes todas
    todos y antemano
    большое вам вас вечер вечера времени всем всех день дня друзья за заранее и коллеги народ ночи огромное ответ
    ответы парни помощь ребят ребята суток тебе утра утро чат
"""
_YES_OR_NO = """
    yes yeah yep yup ya yea sure no nope nah correct exactly true sí si claro да ага угу нет неа верно именно конечно
    так ні sim não oui non ja nein 是 是的 对 不是 はい いいえ
"""
_INTERROGATIVES = """
    how what why where when which who anyone anybody cómo qué dónde cuándo cuál quién alguien
    как почему где зачем сколько какой какая какие кто
"""
_REQUESTS = "подскажите подскажи посоветуйте помогите сталкивался wondering"


@cache_by_word
def _normalize_elongation(word: str) -> str:
    """Collapse repeated letters ("thaaanks" to "thanks") and map any laughter ("hahahaha") to "haha"."""
    return "haha" if _LAUGHTER.fullmatch(word) else _STRETCHED_LETTER.sub(r"\1", word)


def _build_vocabulary(*word_lists: str) -> frozenset[str]:
    """Return the normalized words of the whitespace-separated `word_lists`."""
    return frozenset(_normalize_elongation(word) for word in tokenize_text(" ".join(word_lists)))


_STRETCHED_LETTER = regex.compile(r"(\p{L})\1\1+")
_LAUGHTER = regex.compile(r"[ha]{4,}|[ja]{4,}|[ха]{3,}|(?:he|je){2,}|lo+l")
_THANKS_WORDS = _build_vocabulary(_THANKS)
_SMALL_TALK_WORDS = _build_vocabulary(_THANKS, _GREETINGS, _REACTIONS)
_ALLOWED_IN_SMALL_TALK = _SMALL_TALK_WORDS | _build_vocabulary(_FILLER_WORDS)
_YES_OR_NO_WORDS = _build_vocabulary(_YES_OR_NO)
_INTERROGATIVE_WORDS = _build_vocabulary(_INTERROGATIVES)
_REQUEST_WORDS = _build_vocabulary(_REQUESTS)
_QUESTION_MARK = regex.compile(r"\?(?![\w=&%])|[¿？؟]|[吗呢か][。\s]*$")
_IN_ADVANCE = frozenset({"advance", "antemano", "заранее"})
_MAX_SMALL_TALK_LENGTH = 80
_MAX_SHORT_QUESTION_LENGTH = 200
_ME_TOO = regex.compile(
    r"[^.!,\n]{0,25}\b(?:same (?:here|question|issue|problem)|me too|wondering the same|want to know too"
    r"|yo también|misma (?:duda|pregunta)|mismo problema"
    r"|тоже интересно|тот же вопрос|та(?:кая)? же проблема|у меня тоже)\b"
    r"(?:[^.!,\n]{0,15}|, so .{0,15})\W*|\W*(?:same|\+1|up|bump|ап)\W*",
    regex.IGNORECASE,
)
_JOKE_MARKER = regex.compile(
    r"[😂🤣😆😹]|\b(?:lol|lmao|a?(?:ha){2,}|(?:ja){2,}|а?(?:ха){2,}|кек|лол)\b|\){3}", regex.IGNORECASE
)


def is_small_talk(text: str) -> bool:
    """Return whether `text` has only greetings, thanks, interjections or emoji, or no words at all."""
    if len(text) > _MAX_SMALL_TALK_LENGTH:
        return not any(map(str.isalnum, text))
    tokens = set()
    for word in tokenize_text(text):
        if word not in _ALLOWED_IN_SMALL_TALK and (word := _normalize_elongation(word)) not in _ALLOWED_IN_SMALL_TALK:
            return False
        tokens.add(word)
    return not tokens or not tokens.isdisjoint(_SMALL_TALK_WORDS)


def is_yes_or_no(text: str) -> bool:
    """Return whether `text` is only agreement or denial, which is meaningful only next to its question."""
    if len(text) > _MAX_SMALL_TALK_LENGTH:
        return False
    tokens = tokenize_text(text)
    return bool(tokens) and _YES_OR_NO_WORDS.issuperset(tokens)


def is_thanks(text: str) -> bool:
    """Return whether `text` thanks for an earlier message, as opposed to "thanks in advance" in a question."""
    tokens = tokenize_text(text[:200])
    return not _THANKS_WORDS.isdisjoint(tokens) and _IN_ADVANCE.isdisjoint(tokens) and not _QUESTION_MARK.search(text)


def is_likely_question(text: str) -> bool:
    """Return whether `text` has a question mark or a request for help, or starts with an interrogative."""
    if _QUESTION_MARK.search(text):
        return True
    tokens = tokenize_text(text[:200])
    first_word = next(filterfalse(_ALLOWED_IN_SMALL_TALK.__contains__, tokens), None)
    return first_word in _INTERROGATIVE_WORDS or not _REQUEST_WORDS.isdisjoint(tokens)


def is_question_only(text: str) -> bool:
    """Return whether `text` is just a short question, or a "me too" on somebody else's."""
    return len(text) < _MAX_SHORT_QUESTION_LENGTH and (
        text.rstrip(" )").endswith(("?", "？")) or bool(_ME_TOO.fullmatch(text))
    )


def is_joking(text: str) -> bool:
    """Return whether `text` contains laughter, as a word or an emoji."""
    return bool(_JOKE_MARKER.search(text))
