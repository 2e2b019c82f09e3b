import io
import random
import re
import shutil
import tarfile
import zipfile
import zlib

import pytest

from tests.support import Server, make_files, snapshot


def tar(*members, mode="w:gz"):
    """Each member is a name, then bytes for a file or a (type, target) pair."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode=mode) as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
            else:
                member.type, member.linkname = content
                archive.addfile(member)
    return output.getvalue()


def zipped(*members, method=zipfile.ZIP_DEFLATED):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", method) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return output.getvalue()


@pytest.mark.parametrize("suffix", [".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"])
def test_a_tree_survives_packing_and_unpacking(agent, folder, suffix):
    make_files(folder, {"d/é.txt": "é", "d/sub/big": b"x" * 3_000_000, "d/run": "#!", "d/none": ""})
    (folder / "d/run").chmod(0o755)
    (folder / "d/empty").mkdir(0o750)
    (folder / "d/sub/link").symlink_to("../run")
    agent.call("create_archive", source="d", destination=f"out/a{suffix}")
    agent.call("extract_archive", source=f"out/a{suffix}", destination="again")
    assert snapshot(folder / "again/d") == snapshot(folder / "d")
    shutil.unpack_archive(folder / f"out/a{suffix}", folder / "theirs", **({} if suffix == ".zip" else trusting()))
    assert (folder / "theirs/d/é.txt").read_text() == "é"


def trusting():
    return {"filter": "fully_trusted"} if hasattr(tarfile, "data_filter") else {}


def test_an_archive_of_the_root_leaves_out_itself_and_the_servers_state(tmp_path):
    make_files(tmp_path, {"a": "a"})
    with Server(tmp_path) as server:
        server.session().call("create_archive", source=".", destination="all.zip")
        assert "own state" in server.session().error("extract_archive", source="all.zip", destination="sessions")
        make_files(tmp_path, {"in.zip": zipped((".fsmcp/ledger", "x"))})
        assert "own state" in server.session().error("extract_archive", source="in.zip", destination=".")
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        assert archive.namelist() == ["a"]


def test_unpacking_fills_folders_that_exist_and_copies_hard_links(agent, folder):
    make_files(folder, {"d/old": "old", "a.tgz": tar(("./d/new", b"new"), ("twin", (tarfile.LNKTYPE, "d/new")))})
    agent.call("extract_archive", source="a.tgz", destination=".")
    assert [(folder / name).read_text() for name in ("d/old", "d/new", "twin")] == ["old", "new", "new"]


def test_a_tar_unpacks_as_tar_would(agent, folder):
    members = [
        ("BZhello", b"old"),
        ("BZhello", b"new"),
        ("l", (tarfile.SYMTYPE, "BZhello")),
        ("h", (tarfile.LNKTYPE, "l")),
    ]
    make_files(folder, {"a.tar": tar(*members, mode="w")})
    agent.call("extract_archive", source="a.tar", destination="out")
    assert (folder / "out/h").is_symlink()
    assert (folder / "out/h").read_text() == "new"
    assert (folder / "out/h").stat().st_mtime == 0


LINK = tarfile.SYMTYPE
NOISE = random.Random(1).randbytes(5000)
BAD = {
    "parent": (zipped(("ok", ""), ("../x", "")), "outside"),
    "backslashes": (zipped(("..\\x", "")), "outside"),
    "absolute": (tar(("/tmp/x", b"")), "outside"),
    "link": (tar(("l", (LINK, "../x"))), "outside"),
    "absolute link": (tar(("l", (LINK, "/etc"))), "outside"),
    "chain of links": (tar(("a", (LINK, ".")), ("b", (LINK, "a/.."))), "outside"),
    "through a link": (tar(("l", (LINK, "..")), ("l/x", b"")), "through a link"),
    "hard link": (tar(("h", (tarfile.LNKTYPE, "../x"))), "outside"),
    "hard link to nothing": (tar(("h", (tarfile.LNKTYPE, "x"))), "damaged"),
    "device": (tar(("d", (tarfile.FIFOTYPE, ""))), "pipe"),
    "twice": (tar(("a", b""), ("a/b", b"")), "one name"),
    "existing": (zipped(("new", ""), ("kept", "")), "already exists"),
    "twin": (zipped(("cafe\u0301", "")), "already exists"),
    "long name": (zipped(("n" * 300, "")), "too long"),
    "short index": (re.sub(rb"(?s)(PK\x01\x02.{29}).", b"\\1\x01", zipped(("a", ""), ("b", "")), count=1), "damaged"),
    "text": (b"hello", "not a zip or tar"),
    "empty": (b"", "not a zip or tar"),
    "cut zip": (zipped(("a", NOISE))[:-30], "damaged"),
    "cut tgz": (tar(("a", NOISE))[:-6], "damaged"),
    "cut tar": (tar(("a", b"a"), ("b", b"b"), mode="w")[:1100], "damaged"),
    "flipped bit": (zipped(("a", "content"), method=zipfile.ZIP_STORED).replace(b"content", b"cOntent"), "damaged"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_archive_is_refused_and_leaves_nothing(server, agent, folder, case):
    content, cause = BAD[case]
    make_files(folder, {"in": content, "out/kept": "kept", "out/caf\u00e9": ""})
    before = snapshot(folder)
    assert cause in agent.error("extract_archive", source="in", destination="out")
    assert snapshot(folder) == before
    assert not list((server.base / ".fsmcp/staging").glob("*-*"))


def test_an_archive_that_unpacks_past_the_limit_is_refused(tmp_path):
    make_files(tmp_path, {"a.zip": zipped(("a", bytes(600)), ("b", bytes(600))), "a.tgz": tar(("a", bytes(1001)))})
    with Server(tmp_path, MAX_FILE_BYTES=1000) as server:
        for name in ("a.zip", "a.tgz"):
            assert "MAX_FILE_BYTES" in server.session().error("extract_archive", source=name, destination="out")
    assert not (tmp_path / "out").exists()


def test_damage_anywhere_in_an_archive_gives_its_content_or_a_clear_error(agent, folder):
    chance = random.Random(7)
    originals = [zipped(("d/a", "a" * 99), ("b", "b")), tar(("d/a", b"a"), ("l", (LINK, "d")), mode="w")[:2560]]
    for round_ in range(300):
        damaged = bytearray(originals[round_ % 2])
        for _ in range(chance.randint(1, 4)):
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        make_files(folder, {"in": bytes(damaged)})
        result = agent.reply("extract_archive", source="in", destination=f"out{round_}")["result"]
        assert "fault in the server" not in result["content"][0]["text"]
        assert (folder / f"out{round_}").exists() != result["isError"]


def test_packing_never_replaces_and_needs_a_known_format(agent, folder):
    make_files(folder, {"a": "", "a.zip": "mine"})
    assert "already exists" in agent.error("create_archive", source="a", destination="a.zip")
    assert ".tar.gz" in agent.error("create_archive", source="a", destination="a.rar")


def test_a_name_in_a_local_code_page_is_taken_from_its_unicode_field(agent, folder):
    member, name = zipfile.ZipInfo("????.txt"), "Счет.txt"
    field = b"\1" + zlib.crc32(b"????.txt").to_bytes(4, "little") + name.encode()
    member.extra = b"up" + len(field).to_bytes(2, "little") + field
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr("/", "")
        archive.writestr(member, "text")
    agent.call("extract_archive", source="a.zip", destination="out")
    assert (folder / "out" / name).read_text() == "text"


def test_packing_a_link_that_leads_out_is_told(agent, folder):
    make_files(folder, {"a/b/file": ""})
    (folder / "a/b/inner").symlink_to("../b/file")
    assert "leads out" not in agent.call("create_archive", source="a", destination="one.zip")
    (folder / "a/b/outer").symlink_to("../../../x")
    assert "a/b/outer is a link that leads out" in agent.call("create_archive", source="a", destination="two.zip")
