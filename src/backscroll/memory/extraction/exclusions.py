"""Patterns for text that facts are never extracted from, by rules or by a model: English, Spanish and Russian."""

import regex


def compile_word_list(alternatives: str) -> regex.Pattern[str]:
    """Compile a case-insensitive pattern that matches any of `alternatives` as whole words.

    Alternatives are separated by whitespace; `_` represents a space inside one.
    """
    return regex.compile(rf"(?<!\w)(?:{'|'.join(alternatives.split()).replace('_', ' ')})(?!\w)", regex.IGNORECASE)


_SECRET_NAME = compile_word_list(r"""
    pass(?:word|wd|phrase|code)s?(?!_manager) pwd pin cvv cvc otp secrets? credentials? mnemonic iban ssn passport
    (?:api|access|private|secret|ssh|license|licence|recovery)[-\s]?keys? (?:seed|recovery)_(?:phrase|words?|codes?)
    (?:my|api|access|auth|bot|bearer)_(?:\w+_)?token token(?=_is|\s?[:=]) (?:door|access|security|backup|2fa|login)_code
    (?:card|account|id|tax|insurance|licen[cs]e|identity|routing)_(?:number|no) social_security (?:national|tax)_id
    (?<!gestor_de_)contraseñas? (?:mi|la)_clave clave_(?:privada|secreta|de|api) mi_token frase_semilla pasaporte
    dni nie nif curp cédula número_de_(?:\w+_)?(?:tarjeta|cuenta|identidad|seguridad)
    парол[ьяюе] пин(?:-?код\w*)? секретн\w+ (?:приватный|закрытый|api|апи)[-\s]ключ мой_(?:токен|ключ) сид[-\s]фраз\w+
    паспорт\w* снилс инн номер_(?:\w+_)?(?:карты|сч[её]та) код_(?:доступа|от|из)
""")
_SECRET_VALUE = regex.compile(
    r"(?:\d[ .-]?){9}"  # Card, id and phone numbers.
    r"|(?<!\w)(?:\d{7,8}-?\p{L}|\p{L}{1,2}\d{7,})(?!\w)"
    r"|(?<![\w/.=-])(?=[\w-]{0,64}\d)(?=[\w-]{0,64}[a-z])[a-z0-9_+=-]{24}"  # Keys, tokens and wallets.
    r"|\b(?:sk|pk|ghp|xox[bp])[-_][\w-]{6}|-----BEGIN|://[^\s/:]{1,64}:[^\s/@]{1,64}@",
    regex.IGNORECASE,
)
_HEALTH = compile_word_list(r"""
    allerg\w+ diabet\w+ asthma\w* cancer depress\w+ anxiety adhd autis\w+ bipolar hiv covid epilep\w+ migraines?
    pregnan\w+ diagnos\w+ disorder disease illness syndrome sick disab\w+ therap(?:y|ies) medications? meds pills?
    insulin inhaler wheelchair antidepressants? surgery chemo\w* c[o]?eliac intoleran\w+ blind deaf addict\w* rehab
    alcoholic ptsd ocd dyslexi\w+ arthritis insomnia hearing_aids? blood_(?:type|pressure|sugar) prozac xanax adderall
    ozempic cpap pacemaker crutches (?:my|a)_(?:doctor|therapist|psychiatrist)(?='s|_is|_sa)
    al[eé]rgi\w+ diab[eé]t\w+ asm[aá]\w* cáncer depresi\w+ ansiedad tdah vih embaraz\w+ diagn[oó]stic\w+ trastorno
    enferm(?:edad|o|a)s? discapacidad terapia medicaci[oó]n pastillas insulina inhalador silla_de_ruedas cel[ií]ac\w+
    migrañas? cieg[oa] sord[oa] antidepresivos? hipertensi\w+ aud[ií]fonos?
    аллерги\w+ диабет\w* астм\w+ рак(?:ом|а)? онколог\w+ депресс\w+ тревожн\w+ сдвг аутизм\w* вич ковид\w* эпилеп\w+
    беремен\w+ диагноз\w* болезн\w+ боле[юе]\w*(?<!более) болен больна инвалид\w* терапи\w+ таблет\w+ лекарств\w+
    инсулин\w* ингалятор\w* антидепрессант\w* мигрен\w+ гипертони\w+ непереносимост\w+ коляск\w+ слухов\w+
""")
_TEMPORARY_STATE = compile_word_list(r"""
    today tonight tomorrow yesterday right_now at_the_moment atm for_(?:now|the_(?:day|weekend|week|night|summer))
    (?:this|next)_(?:morning|afternoon|evening|week|weekend|month|time) temporarily on_(?:vacation|holiday) until
    for_a_(?:few|couple_of)_(?:hours|days|weeks) breaking tired hungry bored
    hoy mañana ayer anoche ahora_mismo esta_(?:tarde|noche|semana|vez) este_(?:mes|fin_de_semana) por_ahora
    de_momento temporalmente de_vacaciones cansad[oa]
    сегодня завтра вчера прямо_сейчас в_данный_момент на_(?:этой|следующей)_неделе на_выходных временно в_отпуске
    пока устал[а]?
""")
_HYPOTHETICAL = compile_word_list(r"""
    if unless whether suppose supposing imagine pretend wish would wouldn't might maybe perhaps probably jk kidding
    say says said told claims? example
    si(?!,) ojalá supongamos imagina quizás? tal_vez broma dijo dice ejemplo
    если бы допустим предположим представь\w* наверное возможно шучу шутка сказал[аи]? говорит якобы
""")
_PROBLEM_REPORT = compile_word_list(r"""
    errors? bugs? crash\w* fail\w* broken broke exceptions? traceback freez\w+ hangs stuck issues? problems? glitch\w*
    (?:not|n't|stopped)_work\w* (?:does|is|wo|did)n'?t_(?:work|load|start|open)\w* can'?t cannot unable timeouts?
    falla\w* fallo problemas? errores cuelga no_(?:funciona|arranca|abre|carga|puedo)
    ошибк\w+ баг\w* пада\w+ упал\w* вылета\w+ зависа\w+ сломал\w+ проблем\w+ глюч\w+ исключени\w+
    не_(?:работа|запуска|открыва|получа|мо[гж]|выходит)\w*
""")
_THIRD_PERSON = compile_word_list(r"""
    he she his her him their
    (?:my|our)_(?:\w+_)?(?:wife|husband|partner|(?:boy|girl)?friend|mom|mum|mother|dad|father|parent|sister|brother)s?
    (?:my|our)_(?:\w+_)?(?:son|daughter|kid|child|children|boss|manager|colleague|coworker|neighbou?r|client|ex)s?
    él ella mis?_(?:mujer|espos[oa]|marido|novi[oa]|pareja|amig[oa]|madre|padre|mamá|papá|herman[oa]|hij[oa])s?
    mis?_(?:jef[ea]|compañer[oa]|colega|vecin[oa])s?
    он она жен[аыеу] женой муж(?:а|ем|у)? мам[аыеу] мамой пап[аыеу] брат(?:а|ом)? сестр\w+ сын\w* доч(?:ь|к\w+|ер\w+)
    друг(?:а|ом)? подруг\w+ начальник\w* коллег(?:а|ой) сосед\w* девушк\w+ родител\w+
""")


def contains_secret(text: str) -> bool:
    """Return whether `text` names or contains a password, key, or card or id number.

    Such text is never stored as a personal fact, even on request.
    """
    return bool(_SECRET_NAME.search(text) or _SECRET_VALUE.search(text))


def is_excluded(sentence: str) -> bool:
    """Return whether `sentence` is about a secret, health, a temporary state, a hypothesis, a fault or others."""
    patterns = (_HEALTH, _TEMPORARY_STATE, _HYPOTHETICAL, _PROBLEM_REPORT, _THIRD_PERSON)
    return contains_secret(sentence) or any(pattern.search(sentence) for pattern in patterns)


def is_problem_report(text: str) -> bool:
    """Return whether `text` mentions an error or a malfunction."""
    return bool(_PROBLEM_REPORT.search(text))
