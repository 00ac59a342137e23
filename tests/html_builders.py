"""Builders for Telegram Desktop's HTML export."""

from datetime import timedelta

from tests.chat_builders import START


def make_message_html(id, sender, text, minute=None, *, before="", zone=" UTC+03:00", hours=3):
    """Return the HTML of a message. `text` and `before` are HTML; no `sender` joins it to the previous message."""
    sent_at = START + timedelta(minutes=id if minute is None else minute, hours=hours)
    sender_html = f'<div class="from_name">\n{sender} \n       </div>' if sender else ""
    return f"""
     <div class="message default clearfix{"" if sender else " joined"}" id="message{id}">
      <div class="body">
       <div class="pull_right date details" title="{sent_at:%d.%m.%Y %H:%M:%S}{zone}">\n{sent_at:%H:%M}\n       </div>
       {sender_html}{before}{f'<div class="text">{chr(10)}{text}{chr(10)}       </div>' if text else ""}
      </div>
     </div>"""


def make_service_html(id, text):
    """Return the HTML of a service message."""
    return f'<div class="message service" id="message{id}">\n<div class="body details">\n{text}\n</div>\n</div>'


def make_reply_html(id, file=""):
    """Return the HTML of a reply header that links to message `id` in `file`."""
    return f'<div class="reply_to details">\nIn reply to <a href="{file}#go_to_message{id}">this message</a>\n</div>'


def make_export_page(blocks, title="Gardeners", next_page=None, in_account=False):
    """Return an export page that contains the HTML `blocks`; `in_account` uses a full-account export's header."""
    header_tag = 'a class="content block_link" href="../../lists/chats.html"' if in_account else 'div class="content"'
    next_link = f'<a class="pagination block_link" href="{next_page}">\nNext messages\n</a>' if next_page else ""
    return f"""<!DOCTYPE html>
<html>
 <head><meta charset="utf-8"/><title>Exported Data</title></head>
 <body>
  <div class="page_wrap">
   <div class="page_header"><{header_tag}><div class="text bold">\n{title} \n</div></{header_tag.split()[0]}></div>
   <div class="page_body chat_page">
    <div class="history">{make_service_html(-1, "2 March 2026")}{"".join(blocks)}{next_link}</div>
   </div>
  </div>
 </body>
</html>
"""


def write_pages(output_directory, *pages, **options):
    """Write each list of blocks in `pages` as a linked messages*.html file and return `output_directory`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for number, blocks in enumerate(pages, 1):
        content = make_export_page(
            blocks, next_page=f"messages{number + 1}.html" if number < len(pages) else None, **options
        )
        (output_directory / f"messages{number if number > 1 else ''}.html").write_text(content, encoding="utf-8")
    return output_directory
