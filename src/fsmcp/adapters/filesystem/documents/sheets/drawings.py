"""What lies on top of a sheet in an Office package: comments, text boxes, charts, pictures and check boxes."""

from collections.abc import Iterator

from lxml import etree

from fsmcp.adapters.filesystem.documents.charts import chart_lines
from fsmcp.adapters.filesystem.documents.marks import check_box
from fsmcp.adapters.filesystem.documents.output import unread
from fsmcp.adapters.filesystem.documents.package import Package, all_text, local_name, relation_id
from fsmcp.adapters.filesystem.documents.sheets.writer import comment_line


def overlay_lines(package: Package, sheet: str) -> Iterator[str]:
    for part in package.related(sheet, "comments"):
        if part.endswith(".xml"):
            root = package.xml(part)
            authors = {str(index): author.text or "" for index, author in enumerate(root.iter("{*}author"))}
            for comment in root.iter("{*}comment"):
                author = authors.get(comment.get("authorId"), "")
                # A threaded comment is repeated here, under its id and after a notice for old versions of Excel.
                text = "".join(run.text or "" for run in comment.iter("{*}t"))
                if author.startswith("tc="):
                    author, text = "", text.partition("\n\nComment:")[2] or text
                yield comment_line(comment.get("ref", ""), author, text)
    for part in package.related(sheet, "drawing"):
        yield from _drawing_lines(package, part)
    for part in package.related(sheet, "vmlDrawing"):
        yield from _check_boxes(package.read(part))


def _drawing_lines(package: Package, part: str) -> Iterator[str]:
    root, relations = package.xml(part), package.relations(part)
    for element in root.iter("{*}sp", "{*}pic", "{*}chart", "{*}relIds"):
        kind = local_name(element)
        if next(element.iterancestors("{*}Fallback"), None) is not None:
            continue
        if kind == "chart" and relation_id(element) in relations:
            yield from chart_lines(package, relations[relation_id(element)].target)
        elif kind == "pic":
            yield unread("a picture")
        elif kind == "sp" and all_text(element) and element.find(".//{*}compatExt") is None:
            yield f"Text box: {all_text(element)}"
    for diagram in package.related(part, "diagramData"):
        yield f"Diagram: {all_text(package.xml(diagram))}"


def _check_boxes(data: bytes) -> Iterator[str]:
    if b"Checkbox" not in data and b"Radio" not in data:
        return
    # Excel writes this part with tags that it never closes.
    root = etree.fromstring(data, etree.XMLParser(recover=True, resolve_entities=False))
    for control in root.iter("{*}ClientData"):
        if control.get("ObjectType") in ("Checkbox", "Radio"):
            box = control.getparent().find("{*}textbox")
            label = " ".join("".join(box.itertext()).split()) if box is not None else ""
            anchor = (control.findtext("{*}Anchor") or "").split(",")
            place = f" in row {int(anchor[2]) + 1}" if len(anchor) > 2 else ""
            is_ticked = (control.findtext("{*}Checked") or "").strip() == "1"
            yield f"Check box{place}: {check_box(is_ticked)} {label}".strip()
