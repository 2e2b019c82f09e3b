"""Two ordinary jobs, done through the SDK's client as an agent would."""

import io
import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from mcp import Client

from tests import documents
from tests.support import Server, change_id, need, snapshot


async def call(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    text = "".join(block.text for block in result.content)
    assert not result.is_error, text
    return text


async def test_find_a_symbol_read_its_lines_rename_it_and_undo_that(tmp_path):
    source = tmp_path / "project/json"
    shutil.copytree(Path(json.__file__).parent, source, ignore=shutil.ignore_patterns("__pycache__"))
    before = snapshot(source)
    uses = sum(len(re.findall(rb"\bJSONDecoder\b", content)) for _, content in before.values())
    with Server(tmp_path) as server:
        async with Client(f"{server.url}/mcp") as client:
            await call(client, "set_base_directory", path="project")
            path, line, _ = (await call(client, "search_content", query="class JSONDecoder")).split(":", 2)
            lines = await call(client, "read_file", path=path, offset=line, limit=3)
            assert lines.startswith("class JSONDecoder")
            assert lines.count("\n") == 3

            renamed = await call(client, "replace_in_files", query="JSONDecoder", replacement="Parser", wholeWord=True)
            assert f"Replaced {uses} matches" in renamed
            assert await call(client, "search_content", query="JSONDecoder", wholeWord=True) == "No matches found"
            program = "import json; print(json.Parser().decode('[1]'), json.JSONDecodeError.__name__)"
            output = subprocess.check_output([sys.executable, "-B", "-c", program], cwd=source.parent, text=True)
            assert output == "[1] JSONDecodeError\n"

            await call(client, "undo_change", id=change_id(renamed))
    assert snapshot(source) == before


async def test_upload_documents_find_figures_write_a_report_download_it_and_clean_up(tmp_path):
    uploads = {
        "invoice.pdf": documents.pdf(["Invoice"], ["Total due 1250"]),
        "sales.xlsx": documents.workbook({"Q1": [["Item", "Sum"], ["Total", 4200.5]]}),
        "costs.csv": "Posten;Betrag\r\nCafé;5 €\r\nTotal;310 €\r\n".encode("cp1252"),
    }
    with Server(tmp_path) as server:
        curl, files = [need("curl"), "-sSf", "--noproxy", "*"], f"{server.url}/workspaces/finance/files"
        for name, content in uploads.items():
            subprocess.run([*curl, "-T", "-", f"{files}/in/{name}"], input=content, check=True, capture_output=True)
        async with Client(f"{server.url}/workspaces/finance/mcp") as client:
            found = (await call(client, "search_content", query="Total")).partition("\n\n")[0]
            assert found.splitlines() == [
                "in/costs.csv:3:Total;310 €",
                "in/invoice.pdf:4:[page 2] Total due 1250",
                "in/sales.xlsx:3:[sheet Q1] Row 2 | Total | 4200.5 |",
            ]
            await call(client, "write_file", path="out/2027/report.md", content=found)
            await call(client, "create_archive", source="out", destination="report.zip")
            with zipfile.ZipFile(io.BytesIO(subprocess.check_output([*curl, f"{files}/report.zip"]))) as archive:
                assert archive.read("out/2027/report.md").decode() == found
            for path in ("in", "out", "report.zip"):
                await call(client, "delete_file", path=path, recursive=True)
    assert snapshot(tmp_path / "finance") == {}
