"""Builders for documents, and for corrupted copies of any file."""

import io

from hypothesis import strategies as st


def make_pdf(*pages, encrypted=False):
    """Return the bytes of a PDF. Each of `pages` is the page's text, or None for an image-only page."""
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", None, "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>"]
    for text in pages:
        lines = "".join(f"({line}) Tj T* " for line in (text or "").split("\n"))
        image = "q 500 0 0 700 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID x EI Q"
        stream = image if text is None else f"BT /F 10 Tf 12 TL 40 750 Td {lines}ET"
        objects.append(f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream")
        resources = "/MediaBox [0 0 612 792] /Resources << /Font << /F 3 0 R >> >>"
        objects.append(f"<< /Type /Page /Parent 2 0 R {resources} /Contents {len(objects)} 0 R >>")
    kids = " ".join(f"{5 + 2 * number} 0 R" for number in range(len(pages)))
    objects[1] = f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>"
    content, xref_table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        xref_table += f"{len(content):010} 00000 n \n"
        content += f"{number} 0 obj\n{body}\nendobj\n"
    encryption = f"/Encrypt << /Filter /Standard /V 1 /R 2 /O <{'11' * 32}> /U <{'22' * 32}> /P -4 >> /ID [<00> <00>]"
    trailer = (
        f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {encryption * encrypted} "
        f">>\nstartxref\n{len(content)}\n%%EOF"
    )
    return f"{content}xref\n0 {len(objects) + 1}\n{xref_table}{trailer}".encode()


def make_docx(*blocks):
    """Return the bytes of a DOCX. A string block is a paragraph, or a heading after "# "; a list is a table."""
    import docx

    document, buffer = docx.Document(), io.BytesIO()
    for block in blocks:
        if isinstance(block, list):
            for row, values in zip(document.add_table(len(block), len(block[0])).rows, block, strict=True):
                for cell, value in zip(row.cells, values, strict=True):
                    cell.text = value
        elif block.startswith("# "):
            document.add_heading(block[2:])
        else:
            document.add_paragraph(block)
    document.save(buffer)
    return buffer.getvalue()


@st.composite
def corrupt_bytes(draw, content):
    """Generate copies of `content` with up to three byte ranges overwritten, deleted or inserted."""
    noise = st.binary(max_size=3) | st.sampled_from(
        rb'" \ \u0000 \ud83d < > { ] 1e999 -9999999999999999999999 &#0;'.split()
    )
    for _ in range(draw(st.integers(1, 3))):
        offset = draw(st.integers(0, len(content)))
        content = (
            content[:offset] + draw(noise) + content[offset + draw(st.sampled_from([0, 1, 2, 20, len(content)])) :]
        )
    return content
