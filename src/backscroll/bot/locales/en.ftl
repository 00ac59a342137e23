## The command menu

command-ask = Ask about the group's history
command-search = Find messages
command-summary = Catch up on what you missed
command-reset = Start a fresh conversation
command-forget = Erase a message (reply to it, or give its link) or a fact
command-optout = Erase your messages and keep them out
command-optin = Let your messages be stored again
command-status = What is indexed, and what it cost (admins)
command-settings = Settings (admins)
command-import = Import older messages (admins)
command-help = What I can do

## Help

help-group = I answer from this group's history, with links to the messages. Write /ask and a question, mention me, or reply to someone's question with /ask. Reply to my answer to follow up.
help-private = I answer from the history of the groups that we are both in, with links to the messages. Just write your question.
help-commands =
    /search words – find messages
    /summary – catch up on what you missed
    /reset – start a fresh conversation
    /forget – erase one of your messages
    /optout – erase them all, and keep new ones out
    For admins: /status, /settings, /import, /learn, /docs
add-to-group = Add me to a group
ask-in-private = Ask in private
open-private = Open the private chat
continue-in-private = I'll show you that in private.
which-group = Which group?

## Joining and leaving

greeting = Hi! Write /ask and a question, and I'll answer from this group's history. For that I store its messages, with authors and dates. Members can search them, and so can whoever runs me. /optout erases yours and keeps them out.
greeting-channel = I now store the posts of { $group }. Its subscribers can ask me about them in private. I never post there.
set-up = Set up (admins)
deaf = Privacy mode hides this group's messages from me. To fix that, make me an admin; or turn it off in @BotFather (/setprivacy) and add me again.
awaiting-admin = Hi! I can answer questions from this group's history, if I may store its messages. I store nothing until an admin agrees.
agree = Agree (admins)
awaiting-owner = Hi! Whoever runs me has yet to approve this group. Until then I store nothing.
approve = Approve (bot's owner)
owner-claimed = You are my owner. I serve the groups that you add me to, and ask you about any others.
owner-link-invalid = That link has been used already, or is not mine.
no-owner = If that is you, first open the link that I printed when I started.
history-hidden = This group hides earlier messages from new members, so each member can search only what was said since they joined. An admin can open the whole history to everyone.
share-history = Open the whole history (admins)
approved = I now serve { $group }.
owner-approve-ask = I was added to { $group } ({ $id }). Shall I serve it? Its questions would use your keys and your machine.
owner-erase-ask = I was removed from { $group } and no longer serve it. Erase what I have stored from it? This cannot be undone.
erase-yes = Erase { $count ->
        [one] { $count } message
       *[other] { $count } messages
    }
keep = Keep
erased = Everything from { $group } is erased.
checklist = To set up { $group }:
step-promote = Make me an admin, so that I see every message
step-import = Import the older messages: /import
step-ask = Try a question: /ask

## Answers

ask-usage = Write your question after /ask, or reply to someone's question with /ask.
ask-usage-private = Ask me anything that was discussed in your groups.
not-in-this-topic = I don't answer in this topic. Ask in another, or in private.
nothing-found = I found no answer to that.
closest = These come closest:
covers = I searched the messages of { $dates }.
covers-since-joining = This group hides earlier messages from new members, so I looked only from { $date } on. An admin can open the whole history in /settings.
covers-nothing = I have no messages yet. An admin can add older ones: /import.
import-under-way = An import is under way, so more are coming.
more-groups = { $count ->
        [one] I looked in one more group too.
       *[other] I looked in { $count } more groups too.
    }
from-groups = From { $groups }
in-reply-to = In reply to: { $text }
source-unverified = Telegram didn't confirm that this message still exists, so I only point to it.
unnamed-member = A member
asked-before = This came up before:
reset-done = Done. Your next question starts afresh.
vote-taken = Thanks, noted.

## Search and summaries

search-usage = Write what to look for after /search.
no-results = I found no such messages.
results = { $words } · { $page }/{ $pages }
previous = ‹ Previous
next = Next ›
summary-usage = I didn't understand that period. Try /summary today, /summary yesterday or /summary 3 days.
summary-empty = Nothing much was said in that period.
summary-nothing-new = You haven't missed anything. For a period of your choice, try /summary today or /summary 3 days.
main-threads = The main threads:
digest-heading = { $days ->
        [1] The last day here
       *[other] The last week here
    }

## Erasing

forget-usage = Reply to a message in the group with /forget, or write /forget and the message's link. For something that I remember, write /forget and a few of its words.
forget-refused = Only a message's author, or an admin of its group, can have me erase it.
quote-erased = This reply quoted something that has since been erased.
forgotten = I have erased my copy of that message.
opt-out-ask = { $count ->
        [0] I have none of your messages from { $group }. Keep them out from now on?
        [one] Erase the one message of yours that I have from { $group }, and keep new ones out? It stays in Telegram.
       *[other] Erase the { $count } messages of yours that I have from { $group }, and keep new ones out? They stay in Telegram.
    }
opt-out-yes = Opt out
opted-out = { $count ->
        [0] Done.
        [one] I have erased one message.
       *[other] I have erased { $count } messages.
    } I won't store yours from that group, even from an import, until you send /optin.
left-by-name = Messages that bear your name but no id, from an HTML import or a forward: { $count }. Anybody can take a name, so they stay until an admin of the group confirms that they are yours. Ask one to send me “/forget name: …” with the name that they bear.
forget-name-ask = Erase the imported and forwarded messages that bear only the name { $name }, and keep that name out of HTML imports? If two people had it, those of both go. This cannot be undone.
forget-name-none = No message bears only that name.
forgot-name = Messages erased: { $count }.
opted-out-already = You have already opted out. /optin undoes that.
opted-in = Done. I'll store your messages again.
opted-in-already = You have not opted out, so nothing changes.
not-as-a-chat = Send that under your own name, or to me in private.
cancel = Cancel
cancelled = Nothing was changed.

## Refusals

only-author = That is only for members of the group.
only-member = That is only for members of the group.
only-admin = That is only for the group's admins.
only-owner = Only whoever runs me can do that.
no-groups-member = I can't see you in any group that I serve. If you are in one, send /help there and tap “Ask in private”.
no-groups-admin = That is for admins of a group that I serve. Add me to yours first.
not-served-awaiting-admin = I'm waiting for an admin of the group to agree.
not-served-awaiting-owner = I'm waiting for whoever runs me to approve the group.
not-served-removed = I'm no longer in that group.
check-failed = Telegram didn't confirm your membership. Please try again in a minute.
check-failed-in = Telegram didn't confirm your membership of { $group }, so I couldn't look there. Please try again in a minute.
check-needs-admin = In one of my groups Telegram won't tell me who the members are until I'm an admin. If it is yours, ask with /ask in the group, or have me made an admin.
check-needs-admin-in = I need to be an admin of { $group } before Telegram confirms your membership. Until then, ask with /ask in the group.
limit-person = You have reached the limit of { $limit } an hour. Please try again later.
limit-group = This group has reached its limit of { $limit } questions an hour. Please try again later.
expired = That button no longer works.
failed = Sorry, that went wrong on my side. Please try again.

## Status

status-indexed = { $count ->
        [one] { $count } message
       *[other] { $count } messages
    }, { $dates }.
status-waiting = Found by their words, but not yet by meaning: { $count }.
status-queued = Waiting to be indexed: { $count }.
status-nothing-waits = Nothing is waiting.
status-set-aside = Set aside after an error: { $count }.
status-today = Today: { $requests } { $requests ->
        [one] request
       *[other] requests
    }, { $tokens } tokens.
status-month = In 30 days: { $requests } { $requests ->
        [one] request
       *[other] requests
    }, { $tokens } tokens.
status-over-budget = Today's token budget is spent, so I quote instead of summarising.
status-unanswered = Lately I found no answer to:
status-banned = Bans have hidden some messages. You can restore them below.
restore = Restore { $name } ({ $count })
restored = Messages restored: { $count }.

## Settings

settings = Settings
settings-heading = Settings for { $group }
back = ‹ Back
setting-language = Language
about-language = For what I post in the group. Automatic follows each person's Telegram.
unset-language = Automatic
setting-time_zone = Time zone
about-time_zone = For dates, “yesterday” and the digest. For another city, send:
example-time_zone = /settings timezone Lima
unknown-time-zone = I don't know that time zone. Name its main city in English, as in /settings timezone Lima.
setting-instruction = Instruction
about-instruction = A short wish for how a language model words the answers. To set it, send:
example-instruction = /settings instruction Answer in two sentences at most
unset-instruction = None
instruction-too-long = Please keep the instruction to { $longest } characters.
setting-retention_days = Keep messages
about-retention_days = Older ones are erased from my copy, imported ones too.
unset-retention_days = Forever
set-retention_days = { $days } days
retention-ask = { $count ->
        [one] One message is
       *[other] { $count } messages are
    } older than { $days } days, and would be erased now. This cannot be undone.
setting-digest_days = Digest
about-digest_days = A summary that I post at 9:00, in the group's time zone. The weekly one comes on Mondays.
unset-digest_days = Off
set-digest_days = { $days ->
        [1] Daily
       *[other] Weekly
    }
setting-auto_answer = Auto-answer
about-auto_answer = When someone repeats a question and I'm very sure of its answer, I quote it without being asked.
unset-auto_answer = Off
set-auto_answer = On
setting-shares_history = Members search
about-shares_history = Telegram hides from this group's members what was said before they joined. Choose whether they can find it through me.
unset-shares_history = Since they joined
set-shares_history = The whole history
setting-topics = Topics
about-topics = On the left, whether I index a topic: if not, I hide its messages and store no new ones. On the right, whether I answer in it.
answers-here = Answer
general-topic = General

## Importing

import-steps =
    I can't read what was said before I joined, but an admin can send it to me:
    1. Open the group in Telegram Desktop, then ⋮ → Export chat history.
    2. Untick all media, and set the format to JSON.
    3. Send me result.json in private. Zip it if it is over 20 MB.
import-too-large = Telegram lets me download only 20 MB. Zipped, the file may fit. If not, whoever runs me can import it on my machine:
import-with-compose = Or, with Docker Compose:
import-reading = Reading the file…
download-failed = Telegram didn't give me the file. Please send it again.
import-failed = The import stopped. { $cause }
export-no-export = That is not a chat's export from Telegram Desktop: see /import.
export-damaged = The file is damaged or cut off. Please export the chat again.
export-too-large = It unpacks to far more, or holds far longer records, than any export.
export-several = It holds several exports. Please send them one by one.
export-locked = The archive has a password or an unusual compression. Please pack it as a plain zip.
export-other-chat = It holds messages of another chat.
export-page-missing = A page is missing. Please send a zip of the export's whole folder.
export-chat-gone = Meanwhile the group was erased or upgraded, or I was removed from it.
import-kept = Messages added so far, and kept: { $count }.
import-html-unknown = That is an HTML export of { $group }. It has no group id, so I can take it only if exactly one group that you administer has that title. Please export it as JSON: /import.
import-whole-account = That is the export of a whole account. Please export the group alone: /import.
import-not-yours = That is the export of { $group }, which is not a group that I serve and you administer. I imported nothing.
import-ask-owner = An admin wants to import the history of { $group }. That sends about { $tokens } tokens to the embedding provider, on your key.
import-yes = Import
import-agreed = Importing { $group }.
import-awaits-owner = This import uses a paid service, so I have asked whoever runs me. It starts when they agree.
import-owner-unreachable = This import uses a paid service, so whoever runs me must agree. Ask them to send me /start, then send the file again.
import-progress = Importing into { $group }: { $percent }%
import-done = { $count ->
        [0] That file has nothing new for { $group }.
        [one] I have added one message to { $group }. Try a question!
       *[other] I have added { $count } messages to { $group }. Try a question!
    }
