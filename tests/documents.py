"""Small documents, made when a test needs them."""

import datetime
import io
import os
import zipfile
from contextlib import contextmanager

import docx
import pptx
import xlsxwriter
from PIL import Image, ImageDraw, ImageFont
from pptx.util import Inches

from fsmcp.adapters.filesystem.documents.service import Document
from fsmcp.adapters.filesystem.store.api import UNATTENDED
from fsmcp.adapters.filesystem.store.posix.files import PosixFile


@contextmanager
def opened(path, form):
    with PosixFile(os.open(path, os.O_RDONLY), UNATTENDED, (path.name,)) as file:
        yield Document(file, form, path.name, path.parts)


def pdf(*pages, encrypted=False, annotations=()):
    """Each page is a list of lines, or its own drawing commands. Annotations go on the first page."""
    kids = b" ".join(b"%d 0 R" % (4 + 2 * index) for index in range(len(pages)))
    extras = b" ".join(b"%d 0 R" % (4 + 2 * len(pages) + index) for index in range(len(annotations)))
    form = b"/AcroForm << /Fields [%b] >>" % extras if b"/Widget" in b"".join(annotations) else b""
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R %b >>" % form,
        b"<< /Type /Pages /Kids [%b] /Count %d >>" % (kids, len(pages)),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for text in pages:
        if not isinstance(text, bytes):
            text = b"BT /F1 12 Tf 72 720 Td 16 TL %b ET" % b" ".join(
                b"(%b) Tj T*" % line.encode("cp1252") for line in text
            )
        page = b"/MediaBox [0 0 612 792] /Resources << /Font << /F1 3 0 R >> >> /Contents %d 0 R" % (len(objects) + 2)
        objects.append(b"<< /Type /Page /Parent 2 0 R %b /Annots [%b] >>" % (page, extras))
        objects.append(b"<< /Length %d >>\nstream\n%b\nendstream" % (len(text), text))
        extras = b""
    objects += [b"<< /Type /Annot %b >>" % annotation for annotation in annotations]
    trailer = b"/Root 1 0 R"
    if encrypted:
        objects.append(b"<< /Filter /Standard /V 1 /R 2 /P -4 /O <%b> /U <%b> >>" % (b"11" * 32, b"22" * 32))
        trailer += b" /Encrypt %d 0 R /ID [<00> <00>]" % len(objects)
    body, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%b\nendobj\n" % (number, content)
    count = len(objects) + 1
    end = b"trailer\n<< /Size %d %b >>\nstartxref\n%d\n%%%%EOF\n" % (count, trailer, len(body))
    return body + b"xref\n0 %d\n" % count + table + end


def workbook(sheets, *, start=(0, 0), **options):
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True, "default_date_format": "yyyy-mm-dd"} | options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(start[0] + number, start[1], row)
    return output.getvalue()


def report():
    document = docx.Document()
    document.add_heading("Annual report", 1)
    paragraph = document.add_paragraph("Revenue grew ")
    # A tracked insertion, as a reviewer leaves one.
    inserted = paragraph._p.makeelement(paragraph._p.tag[:-1] + "ins", {})
    inserted.append(paragraph.add_run("by 12%")._r)
    paragraph._p.append(inserted)
    table = document.add_table(2, 2)
    for cell, text in zip(table._cells, ["Region", "Sales", "Köln", "4200"], strict=True):
        cell.text = text
    document.add_paragraph("The end.")
    document.sections[0].footer.paragraphs[0].text = "Confidential"
    return saved(document)


def deck():
    presentation = pptx.Presentation()
    slide = presentation.slides.add_slide(presentation.slide_layouts[5])
    slide.shapes.title.text = "Roadmap"
    table = slide.shapes.add_table(1, 2, 0, 0, Inches(4), Inches(1)).table
    table.cell(0, 0).text, table.cell(0, 1).text = "Q1", "Launch"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text_frame.text = "Grouped"
    slide.notes_slide.notes_text_frame.text = "Speak slowly"
    presentation.slides.add_slide(presentation.slide_layouts[6])
    return saved(presentation)


def saved(document):
    output = io.BytesIO()
    document.save(output)
    return output.getvalue()


def package(parts):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return output.getvalue()


def parts(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def scan(*lines, angle=0):
    """A picture of printed words."""
    image = Image.new("L", (1240, 800), "white")
    ImageDraw.Draw(image).text((100, 100), "\n".join(lines), font=ImageFont.load_default(40), spacing=20)
    return image.rotate(angle, expand=True)


SALES = {"Sales": [["Item", "Price", "Sold"], ["Café", 0.1 + 0.2, datetime.date(2027, 1, 2)], ["Tea", 3, True]]}
