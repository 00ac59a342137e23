"""Function words by language, used for language detection and ignored by grounding checks."""

_FUNCTION_WORDS = {
    "en": """a an the and or but if of to in on at by for from with without as is are was were be been it its this that
        these those there they them their you your we i my not no yes can will would should could may must do does did
        has have had so then than also only just when what which who how why where about into after before instead""",
    "es": """el la los las un una y o pero si de del a al en con sin por para como es son era está están ser se su sus
        lo le que qué no sí hay puede puedes debe este esta eso más ya también solo cuando cómo dónde cuál mi tu""",
    "pt": """o a os as um uma e ou mas se de do da dos das em no na com sem por para como é são está ser seu sua que
        não sim há pode você este esta isso mais já também só quando onde qual meu""",
    "fr": """le la les un une et ou mais si de du des à au en dans avec sans par pour comme est sont être se son sa
        que qui ne pas oui il elle vous je on peut faut ce cette plus aussi quand comment où quel sur""",
    "de": """der die das den dem ein eine einen und oder aber wenn von zu in im auf mit ohne für als ist sind war sein
        es sie du ich man nicht nein ja kann muss wird hat dass auch nur wann wie wo was welche""",
    "it": """il lo la i gli le un una e o ma se di del della a al in nel con senza per come è sono essere si suo che
        non sì può puoi questo questa più già anche solo quando dove quale""",
    "ru": """и или но а если в на с со без по для из от до к у о как что это этот эта так то не нет да он она они вы
        я мы его их есть был была было быть можно нужно надо также только уже ещё еще когда где какой чтобы при
        через который которые либо""",
    "uk": """і й та або але а якщо в у на з із без по для від до як що це цей ця так не ні він вона вони ви я ми його
        їх є був була було бути можна треба потрібно також тільки вже ще коли де який щоб через""",
}
_REPORTING_WORDS = """
    according said says wrote suggested suggests recommended recommends mentioned reported advised member members
    someone source sources chat message earlier later newer older now however although disagree use using try need
    january february march april june july august september october november december
    según dijo dice escribió recomienda recomendó alguien fuente fuentes mensaje antes después ahora aunque usa usar
    enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
    словам сказал сказала писал писала пишет советуют советовали рекомендуют участник участники чате источники раньше
    позже теперь сейчас однако хотя используйте использовать попробуйте года году
    января февраля марта апреля мая июня июля августа сентября октября ноября декабря
"""

FUNCTION_WORDS = {language: frozenset(words.split()) for language, words in _FUNCTION_WORDS.items()}
REPORTING_WORDS = frozenset(_REPORTING_WORDS.split())
"""Words that an answer uses to attribute or date its sources."""
STOP_WORDS = FUNCTION_WORDS["en"] | FUNCTION_WORDS["es"] | FUNCTION_WORDS["ru"]
"""Excluded from lexical queries. In a chat in another language they are rare and would get a high IDF."""
