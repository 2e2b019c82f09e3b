import re

import pytest

from scripts.reference import DOCS, PAGES
from tests.support import ROOT


@pytest.mark.parametrize("name", PAGES)
def test_the_references_are_current(name):
    assert (DOCS / name).read_text() == PAGES[name](), "run `make reference`"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"docs/{page.name}" not in readme] == []
