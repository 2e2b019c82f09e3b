"""Converting and searching documents: the first time, after a restart, and under a flood."""

import random
import re
import shutil
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from pydoc_data.topics import topics
from types import SimpleNamespace

import docx
import pptx
import xlsxwriter

from benchmarks import report, servers
from benchmarks.clients import HttpClient
from tests import documents

PDFS, PAGES, LINES = 1000, 20, 45
ROWS = 500_000
MARKITDOWN = servers.HERE.parent / ".tools/markitdown"
TIME_MARKITDOWN = """
import sys, time
from markitdown import MarkItDown
convert = MarkItDown().convert
for _ in range(2):
    started = time.perf_counter()
    for path in sys.argv[1:]:
        convert(path)
print(time.perf_counter() - started)
"""
# Real prose, from Python's own manual.
PROSE = textwrap.wrap(" ".join(re.findall(r"[A-Za-z]+[,.]?", " ".join(topics.values()))), 80)


def prose(seed, lines):
    start = random.Random(seed).randrange(len(PROSE) - lines)
    return PROSE[start : start + lines]


def pdf(number):
    pages = [prose(number * PAGES + page, LINES - 1) for page in range(PAGES)]
    pages[6].append(f"Contract {number} has a notice period of ninety days.")
    return documents.pdf(*pages)


def word_document(path, lines):
    document = docx.Document()
    for line in lines:
        document.add_paragraph(line)
    document.save(path)


def workbook(path, rows):
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        sheet = book.add_worksheet("Sales")
        for number in range(rows):
            sheet.write_row(number, 0, [number, PROSE[number % len(PROSE)][:20], number / 7])


def deck(path, slides):
    presentation = pptx.Presentation()
    for number in range(slides):
        slide = presentation.slides.add_slide(presentation.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = f"Topic {number}", "\n".join(prose(number, 6))
    presentation.save(path)


def timed(server, tool, expected, **arguments):
    with closing(HttpClient(server.port).initialize()) as client:
        client.socket.settimeout(None)
        seconds, text = client.timed(tool, **arguments)
    if expected not in text:
        raise RuntimeError(f"{tool} gave a wrong answer: {text[:300]}")
    return seconds


def searches(base):
    base.mkdir()
    for number in range(PDFS):
        (base / f"{number}.pdf").write_bytes(pdf(number))
    for tool, expected, arguments in (
        ("search_content", f"in {PDFS:,} files", {"query": "notice period of ninety", "output": "count"}),
        ("search_documents", "Contract 777 has", {"query": "what are the notice periods of contract 777", "limit": 1}),
    ):
        shutil.rmtree(base / ".fsmcp", ignore_errors=True)
        times = []
        for _ in range(2):
            with servers.fsmcp_http(base, TOOL_TIMEOUT_SECONDS=900) as server:
                times.append(timed(server, tool, expected, **arguments))
                memory = servers.megabytes(server, "VmRSS")
        first, second = times
        yield [
            f"`{tool}` in {PDFS:,} PDFs of {PAGES} pages: first, and after a restart",
            f"{first:.1f} s, {second:.2f} s: {first / second:.0f}×",
            report.verdict("at least 30×", first >= 30 * second),
        ]
    yield ["Memory after that search", f"{memory:.0f} MB", report.verdict("under 100 MB", memory < 100)]


def markitdown_seconds(paths):
    python = MARKITDOWN / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", MARKITDOWN], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "markitdown[pdf,docx,xlsx,pptx]"], check=True)
    return float(subprocess.run([python, "-c", TIME_MARKITDOWN, *paths], check=True, capture_output=True).stdout)


def conversions(base):
    """Each side has its libraries loaded, and converts one file at a time. Ours includes the call over HTTP."""
    base.mkdir()
    (base / "a.pdf").write_bytes(pdf(0))
    word_document(base / "a.docx", prose(0, 1000))
    workbook(base / "a.xlsx", 5000)
    deck(base / "a.pptx", 40)
    paths = sorted(base.iterdir())
    with servers.fsmcp_http(base) as server:
        for _ in range(2):
            shutil.rmtree(base / ".fsmcp/cache", ignore_errors=True)
            ours = sum(timed(server, "read_file", "e", path=path.name) for path in paths)
    theirs = markitdown_seconds(paths)
    yield [
        "Converting a PDF, a DOCX, an XLSX and a PPTX: fsmcp, and markitdown",
        f"{ours:.2f} s, {theirs:.2f} s: {theirs / ours:.1f}×",
        report.verdict("at least 3×", theirs >= 3 * ours),
    ]


def megabytes_with_workers(server):
    total = servers.megabytes(server, "VmRSS")
    for children in Path(f"/proc/{server.pid}/task").glob("*/children"):
        # A thread or a worker may end at any moment.
        with suppress(OSError, TypeError):
            total += sum(servers.megabytes(SimpleNamespace(pid=pid), "VmRSS") for pid in children.read_text().split())
    return total


def heavy_work(base):
    base.mkdir()
    workbook(base / "a.xlsx", ROWS)
    word_document(base / "a.docx", PROSE)
    parts = documents.parts((base / "a.docx").read_bytes())
    start, body, end = re.split(rb"(?<=<w:body>)|(?=<w:sectPr)", parts["word/document.xml"])
    (base / "a.docx").write_bytes(documents.package(parts | {"word/document.xml": start + body * 10 + end}))
    (base / "a.pdf").write_bytes(documents.pdf(*[prose(page, LINES) for page in range(1000)]))
    names = [Path(shutil.copy(base / "a.docx", base / f"{number}.docx")).name for number in range(6)]
    names += ["a.xlsx", "a.pdf"]
    with servers.fsmcp_http(base, TOOL_TIMEOUT_SECONDS=900) as server, ThreadPoolExecutor(32) as threads:
        idle = servers.megabytes(server, "VmRSS")
        yield ["Memory when idle", f"{idle:.0f} MB", report.verdict("under 100 MB", idle < 100)]
        seconds = timed(server, "read_file", "Row 1 | 0 |", path="a.xlsx", head=2)
        yield [f"The first rows of a workbook of {ROWS:,}, with a worker's start", f"{seconds:.2f} s", ""]
        peak = 0
        for tool, calls in (
            ("read_file", [{"path": name, "tail": 9} for name in names]),
            ("search_documents", [{"query": "the object", "path": name} for name in names * 2]),
            ("search_content", [{"query": "the object", "output": "count"}] * 16),
        ):
            futures = [threads.submit(timed, server, tool, "e", **arguments) for arguments in calls]
            while not all(future.done() for future in futures):
                peak = max(peak, megabytes_with_workers(server))
                time.sleep(0.02)
            for future in futures:
                future.result()
    label = f"Peak memory with the workers: {len(names)} heavy conversions at once, then 16 searches of each kind"
    yield [label, f"{peak:.0f} MB", report.verdict("under 1 GiB", peak * 1e6 < 2**30)]


def run(base, charts):
    rows = [*searches(base / "many"), *conversions(base / "formats"), *heavy_work(base / "heavy")]
    yield report.table("Documents", ["Measure", "Result", "Target"], rows)
