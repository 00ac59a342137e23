## The command menu

command-remember = Remember something
command-memory = What I remember
command-who = Who knows about a subject
command-mydata = Get what is stored about you
command-forgetme = Erase everything about you
help-memory =
    /who subject – who has helped with it
    /remember, /memory – what I should keep in mind
    /mydata, /forgetme – get or erase all your data
welcome = You're welcome.

## Remembering

group-note = Group note
remember-usage = Write what to remember: /remember I prefer short answers. End with “for 30d” to have it expire. In a group, what an admin writes becomes a group note, unless it is about themselves.
note-has-spoiler = A note can't hide text under a spoiler. Post it as an ordinary message instead: I keep spoilers when I quote those.
notes-only-admins = Only admins write group notes. For something about yourself, start with “I” or “my”, or tell me in private.
remembered-fact = I'll remember: { $text }
remembered-note = Group note, which every member can read: { $text }
remembered-conversation = For this conversation: { $text }
remembered-already = I still remember that.
remembered-until = Until { $date }.
remembered-instead = Instead of: { $text }
remembered-quietly = Noted. See /memory.
remembered-instead-hidden = It replaces something that you told me earlier.
remembered-similar = Similar, and also kept: { $text }
remembered-similar-hidden = You told me something similar earlier, and I keep both. See /memory in private.
remembered-quietly-instead = Noted. Send me /memory in private to see or undo what changed.
replace-similar = Replace “{ $text }”
fact-replaced = Replaced.
fact-not-replaced = One of the two is already gone, so nothing changed.
undo-supersede = Undo
keep-both = Keep both
fact-restored = Undone. I remember the earlier one again.
fact-kept-both = I remember both.
nothing-to-undo = There is nothing to undo here. See /memory.
remove-expiry = Don't expire
expiry-is-text = “{ $suffix }” is part of the text
expiry-removed = Done. It no longer expires.
not-noted = Okay. To have me keep that, use /remember.
not-remembered-empty = There is nothing to remember in that.
not-remembered-too_long = Please keep it to { $limit } characters.
not-remembered-secret = I don't keep passwords, keys, or card, phone and id numbers.
not-remembered-full = I have room for { $limit }. Delete one in /memory first.
forget-it = Forget it
fact-forgotten = Forgotten.
fact-forgotten-named = Forgotten: { $text }
fact-gone = That was already gone.
no-such-fact = I found nothing like that to forget. See /memory.
forget-all-ask = Forget all that I remember about you ({ $count })? Your messages stay; /forgetme erases those too.
forget-all-yes = Forget all

## The lists

memory-heading = What I remember about you
memory-empty = I remember nothing about you. Try: /remember I prefer short answers
memory-conversation = In this conversation, until /reset: { $facts }
memory-noticed = noticed
memory-until = until { $date }
memory-instead = instead of: { $text }
memory-extracts = Notice facts by myself: { $on ->
        [1] on
       *[0] off
    }
memory-shares = Use them in groups: { $on ->
        [1] on
       *[0] off
    }
chose-extracts = { $on ->
        [1] I'll note lasting facts that you tell me, and say so.
       *[0] I'll remember only what you ask me to.
    }
chose-shares = { $on ->
        [1] My answers to you in groups may now reveal these facts.
       *[0] These facts stay in this private chat.
    }
memory-own = What I remember about you
notes-heading = Notes of { $group }
notes-empty = This group has no notes. Admins add them with /remember.

## Who

who-usage = Write a subject after /who.
who-heading = Who has helped most with “{ $subject }”:
who-nobody = I found nobody who has answered about “{ $subject }”.

## A person's data

forget-me-ask =
    Erase everything that I have about you, in every group? This cannot be undone.
    Messages: { $messages }. Facts: { $facts }. Group notes that you wrote: { $notes }. Your questions and votes go too.
forget-me-yes = Erase everything
forgot-you = Everything is erased, and no import will bring it back. I won't store your new messages in those groups until you send /optin there. Nothing changes in Telegram itself.
my-data = This is what I have stored about you. /forgetme erases it.
my-data-sent = I have sent it to you in private.
