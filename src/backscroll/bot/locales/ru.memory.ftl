## The command menu

command-remember = Запомнить что-нибудь
command-memory = Что я помню
command-who = Кто разбирается в теме
command-mydata = Получить свои данные
command-forgetme = Стереть всё о вас
help-memory =
    /who тема – кто с ней помогал
    /remember, /memory – что мне стоит помнить
    /mydata, /forgetme – получить или стереть все свои данные
welcome = Пожалуйста.

## Remembering

group-note = Заметка группы
remember-usage = Напишите, что запомнить: /remember я предпочитаю короткие ответы. Добавьте в конце «на 30д», чтобы задать срок. В группе слова администратора становятся заметкой группы, если они не о нём самом.
note-has-spoiler = В заметке нельзя скрыть текст под спойлером. Отправьте его обычным сообщением: в цитатах я спойлеры сохраняю.
notes-only-admins = Заметки группы пишут только администраторы. Если это о вас, начните с «я» или «мой» либо напишите мне лично.
remembered-fact = Запомню: { $text }
remembered-note = Заметка группы, её видят все участники: { $text }
remembered-conversation = На время этого разговора: { $text }
remembered-already = Я это помню.
remembered-until = Срок: { $date }
remembered-instead = Вместо: { $text }
remembered-quietly = Записал. Смотрите /memory.
remembered-instead-hidden = Это заменит то, что вы говорили мне раньше.
remembered-similar = Похожая запись тоже сохранена: { $text }
remembered-similar-hidden = Раньше вы говорили мне похожее, я помню и то и другое. Смотрите /memory в личном чате.
remembered-quietly-instead = Записал. Отправьте мне /memory в личном чате, чтобы увидеть или отменить изменение.
replace-similar = Заменить «{ $text }»
fact-replaced = Заменено.
fact-not-replaced = Одной из двух записей уже нет, поэтому ничего не изменилось.
undo-supersede = Вернуть прежнее
keep-both = Оставить оба
fact-restored = Отменено. Я снова помню прежнее.
fact-kept-both = Помню и то и другое.
nothing-to-undo = Здесь нечего отменять. Смотрите /memory.
remove-expiry = Убрать срок
expiry-is-text = «{ $suffix }» — часть текста
expiry-removed = Готово, срока больше нет.
not-noted = Хорошо. Чтобы я это сохранил, отправьте /remember.
not-remembered-empty = Здесь нечего запоминать.
not-remembered-too_long = Слишком длинно. Предел в символах: { $limit }.
not-remembered-secret = Я не храню пароли, ключи, номера карт, телефонов и документов.
not-remembered-full = Больше { $limit } не помещается. Сначала удалите что-нибудь в /memory.
forget-it = Забыть
fact-forgotten = Забыл.
fact-forgotten-named = Забыл: { $text }
fact-gone = Этого уже нет.
no-such-fact = Ничего похожего я не помню. Смотрите /memory.
forget-all-ask = Забыть всё, что я о вас помню ({ $count })? Сообщения останутся; /forgetme стирает и их.
forget-all-yes = Забыть всё

## The lists

memory-heading = Что я о вас помню
memory-empty = Я ничего о вас не помню. Попробуйте: /remember я предпочитаю короткие ответы
memory-conversation = В этом разговоре, до /reset: { $facts }
memory-noticed = заметил сам
memory-until = до { $date }
memory-instead = вместо: { $text }
memory-extracts = Замечать факты самому: { $on ->
        [1] да
       *[0] нет
    }
memory-shares = Учитывать их в группах: { $on ->
        [1] да
       *[0] нет
    }
chose-extracts = { $on ->
        [1] Буду запоминать то, что вы о себе расскажете, и сообщать об этом.
       *[0] Буду запоминать только по вашей просьбе.
    }
chose-shares = { $on ->
        [1] Теперь мои ответы вам в группах могут раскрыть эти факты.
       *[0] Эти факты остаются в личном чате.
    }
memory-own = Что я о вас помню
notes-heading = Заметки группы { $group }
notes-empty = В этой группе нет заметок. Администраторы добавляют их командой /remember.

## Who

who-usage = Напишите тему после /who.
who-heading = Кто больше всех помогал по теме «{ $subject }»:
who-nobody = Я не нашёл никого, кто отвечал бы по теме «{ $subject }».

## A person's data

forget-me-ask =
    Стереть всё, что у меня есть о вас, во всех группах? Отменить это нельзя.
    Сообщений: { $messages }. Фактов: { $facts }. Ваших заметок в группах: { $notes }. Вопросы и оценки тоже будут стёрты.
forget-me-yes = Стереть всё
forgot-you = Всё стёрто, и никакой импорт этого не вернёт. Я не буду хранить ваши новые сообщения в этих группах, пока вы не отправите там /optin. В самом Telegram ничего не меняется.
my-data = Вот что у меня о вас хранится. /forgetme это стирает.
my-data-sent = Я отправил это вам лично.
