"""Phrases that solicit private contact or credentials. `scams.py` combines them with language-independent signals."""

import regex


def _compile_alternatives(*patterns: str) -> regex.Pattern[str]:
    """Return a pattern that matches any of `patterns` in case-folded text."""
    return regex.compile("|".join(patterns))


_SECRET = (
    r"(?:(?:seed|recovery|secret|backup|mnemonic) (?:phrase|words)|seed\b(?! \w)|(?:12|24)[ -]words?|private keys?"
    r"|pass(?:word|phrase)|(?:login|verification|2fa|sms|otp) code|otp\b|cvv|card (?:number|details)|login details"
    r"|credentials|frase (?:semilla|secreta|de recupera\w+)|clave privada|contraseña|senha|mot de passe|passwort"
    r"|(?:сид|seed|секретн\w+|мнемоническ\w+)[ -]фраз\w+|приватн\w+ ключ|парол[ьяи]|код из (?:смс|sms)|данные карты)"
)
_WALLET = r"(?:wallet|billetera|cartera|monedero|carteira|portefeuille|portafoglio|dompet|кошел[её]?ь?к|гаман[ец])"

PRIVATE_CONTACT = _compile_alternatives(
    r"\b(?:dm|pm|inbox|message|msg|text|contact|chat|write(?: to)?|whatsapp|reach out to) me\b"
    # A subject before the verb makes it a report: "somebody DM me first".
    r"(?<!\b(?:s?he|they|them|who|that|some ?one|somebody|people|guy"
    r"|to|will|would|admins?|has|had|did \w+)(?: \w+){2,3})",
    r"(?m:^(?:(?:ok|yes|sure|please|pl[sz]) )?(?:dm|pm|inbox)(?: please| pl[sz])?\W*$)",
    r"\b(?:send|drop|shoot) me an? (?:dm|pm|(?:direct |private )?message)\b|\bhit me up\b|\blink in (?:my )?bio\b",
    r"\b(?<!(?:\d|\b(?:an?|the|my|your|check)) )(?:dm|pm|inbox) +(?:for|if)\b",
    r"\b(?:ask|send|tell|add) (?:me|us) (?:\w+ ){0,4}(?:privately|in private|in (?:dm|pm))\b",
    r"\b(?:escr[ií]b[ae](?:me|nos)|cont[aá]ct[ae](?:me|nos)|h[aá]blame|m[aá]ndame (?:un )?(?:dm|md|privado))\b",
    r"\bme (?:chama|chame|manda) no (?:pv|privado|zap|whats\w*)|\b(?:[ée]cri(?:s|vez)|contacte[sz]?)[ -]moi\b",
    r"\bschreibt? mir\b|\bscrivimi\b|\bcontattami\b|\bhubungi saya\b|\bözelden yaz|\bbana (?:yaz|ulaş)",
    r"\b(?:(?:на)?пиш(?:и|іть|ите)|стучи(?:те)?(?:сь)?|обращай(?:ся|тесь)) (?:\w+ )?[ву] (?:лс|личк\w|личные|особисті)",
    r"\b(?:на)?пиш(?:и|іть|ите) (?:мне|мені)\b|\bсвяжи(?:тесь|сь) со мной",
    r"私[聊信訊]我|加我|(?:dm|ディーエム)(?:して|ください)|(?:dm|디엠|갠톡) ?주세요|راسلني|تواصل معي|پیوی (?:بیا|پیام)",
)
"""The sender asks to be contacted outside the chat."""

CONTACT_VERB = _compile_alternatives(
    r"\b(?:contact\w*|kontakt\w*|contat\w+|dm|pm|inbox|message|write|reach out|chat with|escrib\w+|hubungi)\b",
    r"\b(?:(?:на)?пиш(?:и|ите|іть)|обрати(?:тесь|сь)|обращайтесь|свяжи(?:тесь|сь))\b|联系|聯繫|連絡|연락|تواصل",
)

CREDENTIAL_REQUEST = _compile_alternatives(
    rf"\b(?:send|give|tell|share|provide|forward)(?: me| us)? your (?:\w+ )?{_SECRET}",
    rf"\b(?:env[ií]a|m[aá]nda|p[aá]sa|d[aá]|comparte)(?:me|nos)? (?:tu|su|sua) {_SECRET}",
    rf"\b(?:пришли|отправь|скинь|сообщи|продиктуй)(?:те)? (?:мне|нам|ваш\w*|сво\w+)(?: \w+)? {_SECRET}",
)
"""The reader is told to disclose a secret to the sender."""

WALLET_INSTRUCTION = _compile_alternatives(
    r"\b(?:(?:re)?valid|v[ée]rif|re[ck]tif|s[yi]nc|(?:re)?con+e[cx]t|authenti|restor|restaur|migrat"
    rf"|валид|верифи|синхрониз|подключи|подтверди|восстанови)\w*+(?<!ed) (?:\w+ ){{0,2}}{_WALLET}",
    rf"\b{_WALLET}\w* (?:\w+ )?(?:valid|verif|rectif|s[yi]nc)",
    r"\b(?:validate|rectify|revalidate) your account",
    r"\b(?:enter|input|import|submit|type|paste|ingres\w+|introdu\w+|введи(?:те)?) (?:\w+ ){0,2}"
    r"(?:seed|recovery phrase|secret phrase|(?:12|24)[ -]word|private key|frase|сид|секретн\w+ фраз)",
    r"(?:验证|驗證|同步|连接).{0,4}[钱錢]包|ウォレットを(?:認証|検証|同期)|지갑을? ?(?:인증|검증|동기화)",
)
"""The reader is told to unlock a wallet. Legitimate ones match too, so this needs an unknown destination."""

STAFF_CLAIM = _compile_alternatives(
    r"\b(?:i am|i['’]?m|we are|this is) (?:from |with )?(?:the |an? )?(?:official|(?:\w+ )?support|admin|moderator)\b",
    r"\b(?:official|live|technical|customer) (?:support|help ?desk)|\bsoporte (?:oficial|t[ée]cnico)",
    r"\bsoy (?:del? |el )?(?:soporte|admin)|\bя (?:из )?(?:(?:тех|службы )?поддержк|админ)|\bофициальн\w+ поддержк",
)

STAFF_NAME = _compile_alternatives(
    r"sup+ort|soporte|suporte|help_? ?(?:desk|cent|line)|admin|moderator|of+icial|customer|поддержк|админ|客服"
)
"""In a display name, a handle or a domain. Handles and domains are Latin in every language."""

PHISHING_DOMAIN = _compile_alternatives(r"wal+et|dapp|rectif|validat|airdrop|claim|recover|restore|web3|mainnet")

MESSENGER = _compile_alternatives(r"whats ?app|wh?ats?ap|viber|wechat|signal|ват[сц]ап|вотсап|вайбер|微信|واتس")

_NEGATION = (
    r"(?:never|not|no ?one|nobody|(?:do|did|does|wo)n['’]?t|nunca|jamás|nadie|no(?= \w+[ae]s\b)|não|jamais|niemals"
    r"|nicht|jangan|asla|никогда|никому|не|ніколи)"
)

NEGATED_VERB = _compile_alternatives(
    rf"\b{_NEGATION}(?: (?:{_NEGATION}|ever|will|would|should))*"
    r" (?:(?:ask|tell|request|need|want)\w*(?: \w+)? to \w+|\w+(?: or \w+)?)\b(?!\.\w|:/)",
    r"(?:不要|切勿)\w{2}",
)
"""A negation with the verb that it governs. The rest of its clause may still solicit."""

SCAM_TERM = _compile_alternatives(
    r"\b(?:scam(?!med)|fake|fraud|phish|imperson|legit|beware|estafa|fals[oa]|golp|arnaqu|betr[uü]g|truff|penipu"
    r"|dolandır|мошенни|скам|развод|фишинг|шахра)|[骗騙]|詐欺|사기|احتيال|کلاهبردار"
)
"""Marks a warning, or a question about a scam."""
