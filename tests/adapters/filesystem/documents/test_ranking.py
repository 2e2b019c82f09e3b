import pytest

from tests import documents
from tests.support import make_files


def titles(agent, query, **arguments):
    text = agent.blocks("search_documents", query=query, **arguments)[0]
    return [line for line in text.splitlines() if line and not line.startswith(" ")]


def test_the_best_passage_comes_first_with_its_path_line_and_page(agent, folder):
    lease = documents.pdf(["The rent is due monthly."], ["Either party may terminate on notice."])
    make_files(folder, {"lease.pdf": lease, "a/notes.md": "\n\nPut a notice on the door.\n", "b.txt": "Nothing here."})
    found, note = agent.blocks("search_documents", query="NOTICES termination zebra")
    assert found.splitlines() == [
        *["lease.pdf:4: [page 2]", "  Either party may terminate on notice.", ""],
        *["a/notes.md:3:", "  Put a notice on the door."],
    ]
    assert note.strip() == "No passage has: zebra."
    assert titles(agent, "notice terminate", limit=1) == ["lease.pdf:4: [page 2]"]
    assert titles(agent, "notice", path="a") == titles(agent, "notice", include=["*.md"]) == ["a/notes.md:3:"]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("the parties agreed", "party"),
        ("she was running", "runs"),
        ("die Kündigungen", "kundigung"),
        ("die Verträge", "Vertrag"),
        ("les clauses résiliées", "résilier"),
        ("STRASSE", "Straße"),
        ("w Łodzi", "lodzi"),
        ("срок договора", "договор"),
        ("本合同的终止条款", "终止"),
        ("a third-party claim", "thirdparty"),
        ("the indem-\nnity", "indemnity"),
        ("a ﬁnal offer", "final"),
        ("max_read_bytes", "read"),
    ],
)
def test_a_word_is_found_in_any_form(agent, folder, text, query):
    make_files(folder, {"1.txt": text, "2.txt": "something else"})
    assert titles(agent, query) == ["1.txt:1:"]


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_passage_has_the_line_that_read_file_gives(agent, folder, codec, end):
    lines = [f"Die Gebühr für Posten {number} beträgt fünf Euro." for number in range(1, 400)]
    make_files(folder, {"a.txt": end.join(lines).encode(codec)})
    title, *passage = agent.blocks("search_documents", query="gebuhr 321", limit=1)[0].split("\n  ")
    first = int(title.split(":")[1])
    assert lines[320] in passage
    assert passage == lines[first - 1 : first - 1 + len(passage)]


def test_a_query_is_only_words(agent, folder):
    make_files(folder, {"a.txt": "near and not"})
    assert titles(agent, "words: NEAR(\"x* AND '; --") == ["a.txt:1:"]
    assert "no word" in agent.error("search_documents", query="*?")


def test_no_hit_or_score_comes_from_another_workspace(server, agent, folder):
    make_files(folder, {"1.txt": "apple", "2.txt": "pear", "3.txt": "pear"})
    other = folder.with_name(folder.name + "-other")
    make_files(other, {f"{number}.txt": "apple secret" for number in range(1, 300)})
    assert len(titles(server.session(other.name), "apple secret", limit=100)) == 100
    assert len(titles(server.session(), "secret", path=other.name)) == 10
    # Among both workspaces' files, pear would be the rarer word.
    assert titles(agent, "pear apple secret") == ["1.txt:1:", "2.txt:1:", "3.txt:1:"]


def test_every_file_is_found_among_many_shards(agent, folder):
    make_files(folder, {f"{number % 7}/{number}.txt": f"common item{number}" for number in range(700)})
    for number in (0, 333, 699):
        assert titles(agent, f"common item{number}", limit=1) == [f"{number % 7}/{number}.txt:1:"]
    (folder / "4/333.txt").rename(folder / "moved.txt")
    assert titles(agent, "item333") == ["moved.txt:1:"]
