"""Stop words for subject labels. Term statistics exclude them in a large chat, but not in a small one."""

_WORD_LIST = """
    about above actually after again ago all already also always and another any anyone anything are aren around
    because been before being best better between both but can cannot cant could did didn does doesn doing don done
    dont each else even ever every everyone everything few for from get gets getting going good got guys had has have
    haven her here him his how however into isn its just know let like long look lot make many may maybe might more
    most much must need never next nor not nothing now off once one only other our out over own people please
    probably really said same say see she should since some someone something soon still such sure take than that
    the their them then there these they thing things think this those though through today too try trying under
    until use used using very via want was wasn way well were what when where which while who why will with without
    won would yeah yes yet you your
    ahora algo alguien antes aquí así bien cada casi como cómo con cual cuál cuando cuándo del desde después donde
    dónde ella ellos entonces entre era esa ese eso esta está están este esto estoy fue hace hacer hasta hay las les
    los más mejor mis mismo mucho muy nada nos nunca otra otro para pero poco por porque puede puedo que qué quien
    ser siempre sin sobre solo son sus también tan tengo tiene todo todos una uno unos vez
    без более будет буду был была были было быть вам вас ведь весь вообще вопрос вот вроде все всё всегда всего всех
    где давно даже делать для его если есть еще ещё зачем здесь знаю или именно как какие какой когда конечно
    который которые кроме кстати кто куда либо лучше меня мне много может можно мой над надо нам например нас наш
    него нет нибудь них ничего нужно один она они оно очень под пока после потом потому почему при про просто раз
    сам свой сделать себе себя сегодня сейчас сколько так также такое такой там тебе тебя тем теперь типа тогда того
    тоже только том тут уже хотя хочу чего чем через что чтобы эта эти это этого этом этот явно
"""

FILLER_WORDS = frozenset(_WORD_LIST.split())
