"""Classifies the intent of a message to the bot: by English, Spanish and Russian rules, or from the plan."""

from datetime import UTC, datetime

import regex

from backscroll.core.models.answers import Intent, IntentRequest, Question, QuestionFilters
from backscroll.core.text.dialogue_acts import is_likely_question, is_small_talk
from backscroll.core.text.periods import parse_period
from backscroll.core.text.tokenization import tokenize_text
from backscroll.memory.extraction.patterns import has_only_facts

_MAX_COURTESY_LENGTH = 60
_MAX_PERIOD_LENGTH = 60


def _compile_rule(pattern: str) -> regex.Pattern[str]:
    """Compile `pattern` with IGNORECASE and DOTALL."""
    return regex.compile(pattern, regex.IGNORECASE | regex.DOTALL)


_POLITE_PREFIX = _compile_rule(
    r"(?:(?:hi|hey|hello|ok|please|pls|also|hola|por favor|привет|пожалуйста|бот|bot)[,!:]? )*[¿¡]?"
)
_COULD_YOU = r"(?P<polite_request>(?:can|could|would|will) you (?:please )?|puedes |podrías |можешь )?"
_PLEASE = r"(?:,? (?:please|por favor|пожалуйста))?"
_REMEMBER = _compile_rule(
    rf"{_COULD_YOU}(?:remember|memori[sz]e|keep in mind|(?:don['’]?t|do not) forget|note(?= that)"
    r"|recuerda|recuerde|recordar|acuérdate(?: de)?|no olvides|(?:anota|apunta)(?= que)"
    rf"|запомни(?:те|ть)?|не забудь(?=,? что)){_PLEASE}(?: this(?=:)| esto(?=:))?[,:]? (?:(?:that|que|что) )?"
    r"(?!(?:when|how|what|who|where|cuando|cuándo|cómo) )(?P<argument>.+)"
)
_FORGET = _compile_rule(
    rf"{_COULD_YOU}(?:forget|olvida|olvide|olvidar|olvídate|забудь(?:те)?|забыть(?=,? что)){_PLEASE}[,:]? "
    r"(?:(?:that|about|que|lo de|de|что|про|обо?) (?=\w))?(?P<argument>.+)|olvída(?P<argument>me)\W*"
)
_DISMISSAL = _compile_rule(
    r"(?:forget (?:about )?it|never ?mind|olvídalo|забудь|проехали|how are you|cómo estás|как дела)\W*"
)
_LIST_FACTS = _compile_rule(
    r"(?:(?:tell|show) me )?(?:what|everything|all)(?: do| have| did)? you (?:know|remember|remembered|stored|saved)"
    r" (?:about|of|on) me|what do you remember|(?:show|list)(?: me)? my (?:memory|memories|facts)|who am i"
    r"|qu[eé] (?:sabes|recuerdas) (?:de|sobre) m[ií]|qu[eé] recuerdas|qui[eé]n soy(?: yo)?|кто я"
    r"|что (?:ты |вы )?(?:(?:обо мне|про меня) )?(?:помнишь|помните|запомнила?)(?: обо мне| про меня)?"
    r"|что (?:ты |вы )?(?:(?:обо мне|про меня) знае(?:шь|те)|знае(?:шь|те) (?:обо мне|про меня))"
)
_LOOK_UP_FACT = _compile_rule(
    r"(?:do you (?:know|remember) )?(?:where (?:do )?i (?:live|work)|where am i from|what(?: \w+)? do i (?:speak|do))"
    r"|(?:what(?:['’]s| is| are)|when is|do you (?:know|remember)) (?P<argument>my(?: \w+){1,3})"
    r"|d[oó]nde (?:vivo|trabajo)|de d[oó]nde soy|c[oó]mo me llamo|cu[aá]l es (?P<argument>mi(?: \w+){1,3})"
    r"|где я (?:живу|работаю)|откуда я|как меня зовут|како[йе] (?:у меня|мо[йеё]) (?P<argument>\w+(?: \w+){0,2})"
)
_SUMMARY_REQUEST = _compile_rule(
    r"(?:what (?:did|have) i miss(?:ed)?|catch me up|(?:can you )?(?:give me a |a )?"
    r"(?:summary|recap|summari[sz]e|tl;?dr)"
    r"|qu[eé] me (?:perd[ií]|he perdido)|ponme al d[ií]a|(?:haz(?:me)? un |dame un )?(?:resumen|resume)"
    r"|что я пропустила?|(?:сделай |дай )?(?:сводк[ау]|саммари)|перескажи|(?P<needs_period>what happened"
    r"|what was discussed|what['’]?s new|qu[eé] (?:pas[oó]|ha pasado)|de qu[eé] se habl[oó]"
    r"|что (?:было|обсуждали|нового|произошло)))"
    r"(?: here| (?:in |of )?(?:the|this) (?:chat|group)| en el (?:chat|grupo)| aqu[ií]| тут| в (?:чате|группе))?"
    r"(?: (?P<argument>.+))?"
)
_PERIOD_PREFIX = _compile_rule(
    r"(?:(?:in|of|for|over|during|since|on|the|last|past|this|de|del|en|desde|el|l[ao]s?|est[ae]|[uú]ltim\w+"
    r"|за|на|во?|со?|это?[йму]|прошл\w+|последн\w+) )*"
)
_DOCUMENT_REFERENCE = _compile_rule(
    r"\b(?:(?:in|per|according to|does|do) (?:the|our) (?:manual|docs|documentation|faq|handbook|pdf|catalog|wiki)"
    r"|(?:según|en|dice) (?:el|la|las) (?:manual|documentación|faq|pdf|catálogo|guía|wiki)"
    r"|(?:в|по|согласно) (?:документации|инструкции|мануал[еу]|руководств[еу]|faq|каталог[еу]|вики))\b"
    r"|\w\.(?:pdf|docx|md)\b"
)


def classify_intent(text: str, threshold: float = 1) -> IntentRequest:
    """Return the intent of `text` and its argument, determined by rules.

    `threshold` is the minimum extraction confidence at which a statement counts as stating a fact.
    """
    text = text.strip()
    if is_small_talk(text) or _DISMISSAL.fullmatch(text):
        return IntentRequest(Intent.COURTESY)
    prefix = _POLITE_PREFIX.match(text)
    body = text[prefix.end() :] if prefix else text
    for intent, rule in ((Intent.REMEMBER, _REMEMBER), (Intent.FORGET, _FORGET)):
        # "Remember that outage in May?" is a question.
        if (match := rule.fullmatch(body)) and (match["polite_request"] or not is_likely_question(body)):
            return IntentRequest(intent, match["argument"].rstrip("? "))
    normalized = " ".join(body.rstrip("?!. ").split())
    if _LIST_FACTS.fullmatch(normalized):
        return IntentRequest(Intent.MEMORY)
    if match := _LOOK_UP_FACT.fullmatch(normalized):
        return IntentRequest(Intent.MEMORY, match["argument"] or normalized)
    if (match := _SUMMARY_REQUEST.fullmatch(normalized)) and (
        _is_period_only(match["argument"]) if match["argument"] else not match["needs_period"]
    ):
        return IntentRequest(Intent.SUMMARY, match["argument"] or "")
    if has_only_facts(text, threshold):
        return IntentRequest(Intent.TELLING)
    return IntentRequest(Intent.DOCUMENTS if _DOCUMENT_REFERENCE.search(text) else Intent.HISTORY)


def validate_planned_intent(intent: Intent, fact: str, filters: QuestionFilters, question: Question) -> IntentRequest:
    """Return a request for the planner's `intent` if `question` supports it, else for a search, the safe default."""
    text, is_question = question.text, is_likely_question(question.text)
    # Only a verbatim part of the user's message may be stored or looked up.
    quoted = _find_verbatim_span(fact, text)
    match intent:
        case Intent.REMEMBER | Intent.FORGET if (
            quoted and not is_question and tokenize_text(quoted) != tokenize_text(text)
        ):
            return IntentRequest(intent, quoted)
        case Intent.MEMORY:
            return IntentRequest(intent, quoted)
        case Intent.SUMMARY if not filters.person:
            since = filters.since and filters.since.astimezone(question.time_zone)
            is_one_day = since and filters.until and (filters.until - since).days <= 1
            return IntentRequest(intent, f"{'' if is_one_day else 'since '}{since:%Y-%m-%d}" if since else "")
        case Intent.COURTESY if not is_question and len(text) <= _MAX_COURTESY_LENGTH:
            return IntentRequest(intent)
        case Intent.TELLING if not is_question:
            return IntentRequest(intent)
        case Intent.DOCUMENTS:
            return IntentRequest(intent)
    return IntentRequest()


def _find_verbatim_span(quotation: str, text: str) -> str:
    """Return the span of `text` with the words of `quotation`, in its own case and punctuation, or "" if none."""
    if not (tokens := regex.findall(r"\w+", quotation)):
        return ""
    # Attached symbols belong to the span, as in "C++" and "-5".
    pattern = r"(?:(?<!\S)[^\w\s]+)?" + r"\W*".join(map(regex.escape, tokens)) + r"(?:[^\w\s,;]+(?!\S))?"
    match = regex.search(pattern, text, regex.IGNORECASE)
    return match[0] if match else ""


def _is_period_only(text: str) -> bool:
    """Return whether `text` is a time period and nothing else, unlike "yesterday with the server"."""
    now, prefix = datetime.now(UTC), _PERIOD_PREFIX.match(text)
    if len(text) > _MAX_PERIOD_LENGTH or len(text[prefix.end() if prefix else 0 :].split()) > 2:
        return False
    period = parse_period(text, now, UTC)
    return period is not None and period != parse_period(text.rpartition(" ")[0], now, UTC)
