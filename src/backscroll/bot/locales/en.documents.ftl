## /learn

command-learn = Add a file or a web page to answer from
learn-usage = Send a file with /learn as its caption, reply /learn to one, or write /learn and a link. A link brings up to { $pages } pages under it; for that page alone, put 1 after it.
learn-where = Add this to a group's documents? Its members can then find what it says.
learn-hint = To add it as a document instead, reply /learn to it.
learn-reading = Reading…
learned = { $added ->
        [one] Added to { $group }: one passage.
       *[other] Added to { $group }: { $added } passages.
    }
learned-again = Updated in { $group }. Passages: { $added } new, { $dropped } dropped, { $kept } unchanged.
learned-already = { $group } has this already, unchanged.
learn-pages = { $count ->
        [one] I read one page, and will read it again daily.
       *[other] I read { $count } pages, and will read them again daily.
    }
learn-left-out = Left out, as unreadable or past the limit: { $count }.
learn-too-costly = That would send about { $tokens } tokens to a paid service, so I added nothing. Ask whoever runs me to add it with “backscroll docs add”.
learn-over-budget = Today's token budget has no room for that, so I added nothing. Try again tomorrow, or ask whoever runs me.
unreadable-scanned = I can't read that: it is scanned, so its pages are pictures. Run it through OCR first.
unreadable-encrypted = I can't read that: it is encrypted. Save a copy without the password.
unreadable-damaged = I can't read that: it is damaged, or is not what its name says.
unreadable-empty = I found no text in that.
unreadable-format = I can't read that kind of file. I read Markdown, JSON, PDF, HTML, DOCX and plain text.
unreadable-size = I can't read that: it is larger than 20 MB.
unreadable-private = I can't read that: it leads to an address that is not public.
unreadable-pages = I can't read that: it has over { $number } pages.
unreadable-passages = I can't read that: it has over { $number } passages.
unreadable-complex = I can't read that: it is damaged, or too complex to read.
unreadable-encoding = I can't read that: it is not text, or is in an unknown encoding. Save it as UTF-8.
unreadable-json = I can't read that: it is not valid JSON at line { $number }.
unreadable-export = That is a Telegram export. Import it instead: /import.
unreadable-address = I can't read that: it is not an http or https address.
unreadable-login = I can't read that: it holds a login, which every citation would show.
unreadable-redirects = I can't read that: it redirects too often, or to an address that I don't open.
unreadable-status = I couldn't get that: the site answers with status { $number }.
unreadable-host = I couldn't get that: its host cannot be found.
unreadable-certificate = I couldn't get that: the site has no valid certificate.
unreadable-slow = I couldn't get that: it did not arrive within { $number } seconds. Please try again later.
unreadable-unreachable = I couldn't get that: the connection failed. Please try again later.
unreadable-textless = I found no text there. It may need a login or JavaScript.
unreadable-full = That would bring the group's documents past { $number } passages. Remove some first: /docs.
unreadable-other = I can't read that.

## /docs

command-docs = List and remove documents
docs-heading = Documents of { $group }
docs-none = { $group } has no documents yet.
docs-pages = { $count ->
        [one] one page
       *[other] { $count } pages
    }
docs-failing = the last refresh failed
docs-removed = Removed.

## Posted links and files

setting-links = Read links and files
about-links = When this is on, I open the links and files that members post, earlier links too, and answer from them through the message that posted them. The sites see a visit from my server. Turning it off erases what I have read.
links-on = On
links-off = Off
shared-by = shared by { $author }
