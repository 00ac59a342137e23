"""Patterns for durable first-person facts in English, Spanish and Russian.

Each must match from the start of a clause. `X` is the target, `OLD` a target that no longer holds, and the
group `kind` a property name.
"""

from typing import NamedTuple

from backscroll.core.models.facts import EntityType, Relation


class FactPattern(NamedTuple):
    """A regular expression template, with the relation, target type and base confidence of its matches."""

    relation: Relation
    target_type: EntityType
    confidence: float
    pattern: str
    negated: bool = False
    is_conversation_scoped: bool = False


_I = r"(?:i (?:also |now |still |mostly |mainly |usually |only |always |actually |currently |really )?)"
_I_AM = r"(?:(?:i am|i'm|im) (?:also |now |still |actually |currently )?)"
_I_HAVE = r"(?:i(?:'ve| have)? (?:just |recently |now )?)"
_I_NO_LONGER = r"(?:i (?:no longer|don'?t|do not|never) )"
_I_ES = r"(?:(?:yo )?(?:también |ahora |siempre |solo |sólo |actualmente |normalmente )?)"
_I_NO_LONGER_ES = r"(?:(?:yo )?(?:ya no|no|nunca) )"
_I_RU = r"(?:(?:я )?(?:сам |сама |тоже |также |ещ[её] |теперь |сейчас |уже |обычно |всегда |давно |в основном )*)"
_I_NO_LONGER_RU = r"(?:(?:я )?(?:больше |уже )?не )"
_PROPERTIES = (
    r"favou?rite \w+(?: \w+)?|time ?zone|birthday|pronouns|(?:main |preferred )?(?:editor|ide|os|distro|browser|shell)"
    r"|operating system|(?:tech )?stack|hobby|hometown|(?:dog|cat)'s name|laptop|car|bike|role|job|major|team"
)
_PROPERTIES_ES = r"\w+(?: de \w+)? (?:favorit|preferid)[oa]|zona horaria|cumpleaños|editor|sistema operativo|portátil"
_PROPERTIES_RU = r"любим\w+ \w+(?: программирования)?|часовой пояс|день рождения|редактор|стек|хобби|ноутбук"

R, T = Relation, EntityType
FACT_PATTERNS = [
    FactPattern(R.IS_CALLED, T.PERSON, 0.93, r"(?:my (?:first )?name(?: is|'s)|(?:you can |just )?call me|i go by) X"),
    FactPattern(R.IS_CALLED, T.PERSON, 0.93, r"(?:me llamo|mi nombre es|ll[aá]mame|puedes llamarme) X"),
    FactPattern(R.IS_CALLED, T.PERSON, 0.93, r"(?:меня зовут|мо[её] имя(?: [-–—])?|(?:зови|называй)(?:те)? меня) X"),
    FactPattern(
        R.LIVES_IN, T.PLACE, 0.92, rf"(?:{_I}live|{_I_AM}(?:based|living)|{_I_HAVE}(?:been living|lived)) in X"
    ),
    FactPattern(R.LIVES_IN, T.PLACE, 0.9, rf"{_I_HAVE}(?:moved|relocated) (?:back )?(?:from OLD )?to (?!.*ed )X"),
    FactPattern(R.LIVES_IN, T.PLACE, 0.88, rf"{_I_NO_LONGER}live in X", negated=True),
    FactPattern(R.LIVES_IN, T.PLACE, 0.92, rf"{_I_ES}(?:vivo|resido|estoy viviendo) en X"),
    FactPattern(R.LIVES_IN, T.PLACE, 0.9, r"(?:yo )?(?:me (?:mudé|mude|he mudado|trasladé)|acabo de mudarme) a X"),
    FactPattern(R.LIVES_IN, T.PLACE, 0.88, rf"{_I_NO_LONGER_ES}vivo en X", negated=True),
    FactPattern(R.LIVES_IN, T.PLACE, 0.92, rf"{_I_RU}(?:живу|проживаю) (?:я )?(?:во?|на) X"),
    FactPattern(R.LIVES_IN, T.PLACE, 0.9, rf"{_I_RU}(?:недавно )?(?:переехала?|перебрал(?:ся|ась)) (?:из OLD )?во? X"),
    FactPattern(R.LIVES_IN, T.PLACE, 0.88, rf"{_I_NO_LONGER_RU}живу во? X", negated=True),
    FactPattern(
        R.COMES_FROM, T.PLACE, 0.88, rf"(?:{_I_AM}(?:originally )?from|i come from|i (?:was born|grew up) in) X"
    ),
    FactPattern(R.COMES_FROM, T.PLACE, 0.88, rf"{_I_ES}(?:soy de|nací en|crecí en) X"),
    FactPattern(
        R.COMES_FROM, T.PLACE, 0.88, r"(?:я (?:сама? )?(?:родом )?из|родом из|я (?:родил(?:ся|ась)|вырос) в) X"
    ),
    FactPattern(R.WORKS_AS, T.ROLE, 0.9, rf"(?:{_I}work|{_I_AM}working|{_I_HAVE}been working) as (?:an? )?X"),
    FactPattern(R.WORKS_AS, T.ROLE, 0.85, rf"{_I_AM}an? X"),
    FactPattern(R.WORKS_AS, T.ROLE, 0.88, rf"{_I_ES}(?:trabajo (?:como|de)|soy(?: una?)?) X"),
    FactPattern(
        R.WORKS_AS, T.ROLE, 0.88, rf"(?:{_I_RU}работаю|я по профессии|по профессии я|я(?: сама?)?(?: [-–—])?) X"
    ),
    FactPattern(R.WORKS_AT, T.ORGANISATION, 0.9, rf"(?:{_I}work|{_I_AM}working|{_I_HAVE}started working) (?:at|for) X"),
    FactPattern(R.WORKS_AT, T.ORGANISATION, 0.86, rf"{_I_NO_LONGER}work (?:at|for) X", negated=True),
    FactPattern(R.WORKS_AT, T.ORGANISATION, 0.88, rf"{_I_ES}trabajo (?:en|para) X"),
    FactPattern(R.WORKS_AT, T.ORGANISATION, 0.86, rf"{_I_NO_LONGER_ES}trabajo (?:en|para) X", negated=True),
    FactPattern(R.WORKS_AT, T.ORGANISATION, 0.88, rf"{_I_RU}(?:работаю|устроил(?:ся|ась)) в (?:компани[июе] )?X"),
    FactPattern(R.WORKS_AT, T.ORGANISATION, 0.86, rf"{_I_NO_LONGER_RU}работаю в X", negated=True),
    FactPattern(R.WORKS_ON, T.PROJECT, 0.8, rf"{_I}(?:work on|maintain) (?:the )?(?:project )?X"),
    FactPattern(R.WORKS_ON, T.PROJECT, 0.8, rf"{_I_ES}(?:trabajo en el proyecto|mantengo el proyecto) X"),
    FactPattern(R.WORKS_ON, T.PROJECT, 0.8, rf"{_I_RU}(?:работаю над(?: проектом)?|веду проект) X"),
    FactPattern(R.STUDIES, T.THING, 0.82, rf"(?:{_I}study(?: at)?|{_I_AM}(?:studying|majoring in|learning)) X"),
    FactPattern(R.STUDIES, T.THING, 0.82, rf"{_I_ES}(?:estudio(?: en(?: la)?)?|estoy (?:estudiando|aprendiendo)) X"),
    FactPattern(R.STUDIES, T.THING, 0.8, r"я (?:изучаю|учу) X"),
    FactPattern(R.STUDIES, T.ORGANISATION, 0.8, rf"{_I_RU}учусь (?:в|на) X"),
    FactPattern(R.SPEAKS, T.LANGUAGE, 0.92, rf"(?:{_I}(?:can )?speak(?: fluent| some| a little)?|{_I_AM}fluent in) X"),
    FactPattern(
        R.SPEAKS, T.LANGUAGE, 0.92, r"(?:my (?:native|first) language is|mi (?:lengua|idioma) \w+ es(?: el)?) X"
    ),
    FactPattern(R.SPEAKS, T.LANGUAGE, 0.88, rf"(?:{_I_NO_LONGER}speak|{_I_NO_LONGER_ES}hablo) X", negated=True),
    FactPattern(R.SPEAKS, T.LANGUAGE, 0.92, rf"{_I_ES}hablo(?: un poco de)? X"),
    FactPattern(R.SPEAKS, T.LANGUAGE, 0.92, rf"{_I_RU}(?:свободно |немного )?(?:говорю (?:на |по[- ])|владею |знаю )X"),
    FactPattern(R.SPEAKS, T.LANGUAGE, 0.92, r"мой родной язык(?: [-–—])? X"),
    FactPattern(R.SPEAKS, T.LANGUAGE, 0.88, rf"{_I_NO_LONGER_RU}(?:говорю (?:на |по[- ])|знаю )X", negated=True),
    FactPattern(R.USES, T.TOOL, 0.8, rf"{_I}(?:use|(?:code|program|develop) in) X"),
    FactPattern(R.USES, T.TOOL, 0.85, rf"{_I_HAVE}(?:switched|migrated) (?:from OLD )?to X"),
    FactPattern(R.USES, T.TOOL, 0.72, rf"(?:{_I_AM}(?:using|running|on)|estoy usando) X", is_conversation_scoped=True),
    FactPattern(R.USES, T.TOOL, 0.8, rf"(?:{_I_NO_LONGER}use|{_I_HAVE}stopped using) X", negated=True),
    FactPattern(R.USES, T.TOOL, 0.8, rf"{_I_ES}(?:uso|utilizo|programo en) X"),
    FactPattern(R.USES, T.TOOL, 0.85, r"me (?:cambié|pasé) de OLD a X"),
    FactPattern(R.USES, T.TOOL, 0.8, rf"(?:{_I_NO_LONGER_ES}(?:uso|utilizo)|dejé de usar) X", negated=True),
    FactPattern(R.USES, T.TOOL, 0.78, rf"{_I_RU}(?:пользуюсь|(?:пишу|программирую) на) X"),
    FactPattern(R.USES, T.TOOL, 0.78, rf"(?=я ){_I_RU}(?:использую|юзаю) X"),
    # Without its "я" this is how a question's background is given.
    FactPattern(R.USES, T.TOOL, 0.72, rf"{_I_RU}(?:использую|юзаю) X", is_conversation_scoped=True),
    FactPattern(R.USES, T.TOOL, 0.82, rf"{_I_RU}переш(?:[её]л|ла) с OLD на X"),
    FactPattern(R.USES, T.TOOL, 0.78, rf"{_I_NO_LONGER_RU}(?:использую|пользуюсь) X", negated=True),
    FactPattern(
        R.PREFERS, T.THING, 0.82, rf"(?:{_I}prefer|{_I_ES}prefiero|{_I_RU}предпочитаю) X(?: (?:to|over|a) OLD)?"
    ),
    FactPattern(R.LIKES, T.THING, 0.75, rf"(?:{_I}(?:like|love|enjoy)|{_I_AM}a (?:big |huge )?fan of) X"),
    FactPattern(R.LIKES, T.THING, 0.75, rf"(?:{_I}(?:hate|dislike)|{_I_NO_LONGER}like) X", negated=True),
    FactPattern(
        R.LIKES, T.THING, 0.75, r"(?:a mí )?(?:también )?me (?:gusta|encanta)n?(?: mucho)?(?: el| la| l[oa]s)? X"
    ),
    FactPattern(R.LIKES, T.THING, 0.75, r"(?:(?:ya )?no me gustan?|odio)(?: el| la| l[oa]s)? X", negated=True),
    FactPattern(R.LIKES, T.THING, 0.75, rf"(?=я |увлекаюсь ){_I_RU}(?:очень )?(?:люблю|обожаю|увлекаюсь) X"),
    FactPattern(R.LIKES, T.THING, 0.75, rf"(?:{_I_NO_LONGER_RU}люблю|(?:я )?ненавижу) X", negated=True),
    FactPattern(R.EATS, T.THING, 0.9, rf"(?:{_I_AM}(?:a )?|i (?:went|became) (?:a )?|{_I_ES}soy |я (?:теперь )?)X"),
    FactPattern(R.EATS, T.THING, 0.86, r"(?:(?:i am|i'm) (?:no longer|not) (?:a )?|ya no soy |я больше не )X", True),
    FactPattern(R.HAS, T.THING, 0.8, rf"(?:{_I}(?:have|own|drive)|i've got|{_I_ES}tengo|у меня(?: есть)?) X"),
    FactPattern(R.EQUALS, T.THING, 0.88, rf"my (?P<kind>{_PROPERTIES}) (?:is|are)(?: now)? X"),
    FactPattern(R.EQUALS, T.THING, 0.88, rf"mi (?P<kind>{_PROPERTIES_ES}) es(?: ahora)?(?: el| la)? X"),
    FactPattern(R.EQUALS, T.THING, 0.86, rf"мо[йяё] (?P<kind>{_PROPERTIES_RU})(?: теперь)?(?: [-–—]| это|:)* X"),
    FactPattern(R.EQUALS, T.THING, 0.8, rf"(?:{_I_AM}|tengo |мне )(?=\d\d (?:years old|años|лет|года?)$)X"),
    FactPattern(R.MEANS, T.PROJECT, 0.9, rf"the (?P<kind>\w+) (?:that )?(?:i mean|i meant|{_I_AM}\w+ing about) is X"),
    FactPattern(R.MEANS, T.PROJECT, 0.9, r'by "?(?P<kind>[\w ]{1,30}?)"?,? i mean X'),
    FactPattern(R.MEANS, T.PROJECT, 0.8, rf"(?:i meant?|{_I_AM}(?:talking|asking) about|{_I_AM}referring to) X"),
    FactPattern(
        R.MEANS, T.PROJECT, 0.9, r"(?:el|la) (?P<kind>\w+) (?:al? (?:la )?que me refiero|del? (?:la )?que hablo) es X"
    ),
    FactPattern(R.MEANS, T.PROJECT, 0.8, r"(?:me refiero al?|(?:estoy hablando|hablo|pregunto) del?) X"),
    FactPattern(R.MEANS, T.PROJECT, 0.8, r"(?:(?:я )?име(?:ю|ла?) в ?виду|речь (?:ид[её]т )?(?:об?|про)|я про) X"),
]

LEAD_INS = (
    r"hi|hello|hey|oh|ok|okay|well|so|yes|yeah|no|btw|by the way|fyi|for context|also|and|but|actually|now|thanks"
    r"|personally|these days|please|hola|bueno|pues|sí|por cierto|además|y|pero|gracias|en realidad"
    r"|привет|всем привет|здравствуйте|кстати|ну|да|нет|а|и|но|вообще|лично|спасибо|ещ[её]|теперь"
)

OCCUPATIONS = r"""
    developer dev engineer programmer designer teacher student nurse doctor dentist lawyer accountant architect analyst
    manager tester scientist researcher writer journalist translator photographer chef cook baker electrician plumber
    mechanic carpenter farmer driver pilot consultant freelancer sysadmin professor librarian pharmacist musician artist
    recruiter marketer cto ceo qa devops sre vet barista gardener editor illustrator administrator technician
    (?:desarrollador|programador|diseñador|profesor|traductor|escritor|investigador|contador|consultor)a?
    (?:ingenier|maestr|enfermer|médic|abogad|arquitect|cociner|panader|fotógraf|mecánic|carpinter|músic|camarer)[oa]
    estudiante analista periodista dentista electricista gerente contable
    (?:разработчик|программист|инженер|тестировщик|нагрузочник|дизайнер|аналитик|студент|врач|юрист|бухгалтер)(?:ом)?
    (?:менеджер|архитектор|журналист|переводчик|фотограф|повар|админ|сисадмин|девопс|тимлид|фрилансер|электрик)(?:ом)?
    (?:учител|преподавател|водител|пекар)(?:ь|ем) студентк(?:а|ой) учительниц(?:а|ей) медсестр(?:а|ой)
"""
DIETS = r"vegetarian vegan pescatarian vegetarian[oa] vegan[oa] вегетариан(?:ец|ка) веган(?:ка)?"
BELONGINGS = r"""
    dogs? cats? pupp(?:y|ies) kittens? parrots? horses? rabbits? turtles? car motorbike motorcycle macbook thinkpad
    perr[oa]s? gat[oa]s? coche moto собак[аи] кот(?:а|ы)? кошк[аи] попугай макбук
"""
ABSTRACT_WORDS = r"""
    it this that these those them you your yours u ya me my him her its our us what how when where why which who there
    here to so too very much more most less such some any all both either one ones other another same everything
    anything nothing something everyone people not no being having doing getting seeing hearing the a an
    idea ideas way fear hope peace denial hell pain chaos reality past dream dreams world future life love time
    lo le eso esto ese esa este esta que qué como cómo cuando tu tus te ti su sus mi mis un una unos unas el la los las
    todo todos nada algo más mucho muy aquí allí casa paz miedo acuerdo verdad
    это этот эту эти этим этой этом то тот ту те тем такой такое такую такие так его ее её их им ими тебя вас твой ваш
    свой свою свои своим мой мою все всё что как когда где чтобы тут там здесь не только просто тоже уже еще ещё для
    один одну другой страхе мире шоке аду с со на в по in on at with about also
"""
"""A target that starts with one of these is not a concrete entity."""
