"""Zip files whose names are in a code page that they do not state."""

import io
import zipfile

import pytest

from fsmcp.adapters.filesystem.archives.members import read_members
from fsmcp.adapters.filesystem.store.api import UNATTENDED


def zip_from_windows(names, codec):
    """zipfile would write UTF-8, so each name takes the place of an ASCII one of its length."""
    stand_ins = {chr(ord("Q") + n) * len(name.encode(codec)): name for n, name in enumerate(names)}
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name in [*stand_ins, "flagged ☃.txt"]:
            member = zipfile.ZipInfo(name)
            member.create_system = 0
            archive.writestr(member, "")
    data = stream.getvalue()
    for stand_in, name in stand_ins.items():
        data = data.replace(stand_in.encode(), name.encode(codec))
    return io.BytesIO(data)


@pytest.mark.parametrize(
    ("codec", "names"),
    [
        ("gbk", ["项目资料/年度报告.docx", "项目资料/会议记录.txt", "readme.txt"]),
        # By itself, the second name is valid UTF-8.
        ("gbk", ["财务报表和合同.xlsx", "目录.txt"]),
        ("gbk", ["中文.txt"]),
        ("cp932", ["資料/予定表.xlsx", "資料/ソフトの説明.txt"]),
        ("cp949", ["회의록.txt", "사업 계획서.hwp"]),
        ("cp950", ["會議記錄.txt", "年度報告.doc"]),
        ("cp866", ["Документы/Счет на оплату.pdf", "Отчет.txt"]),
        ("cp437", ["Müller.txt"]),
        ("cp437", ["être.txt"]),
        ("cp932", ["テスト.txt"]),
        ("cp437", ["Größe.txt", "café.txt", "año.txt"]),
        ("cp850", ["Relatório de ações.doc", "São Paulo.txt", "Søren.txt"]),
        ("cp852", ["Umowa sprzedaży.doc", "Zdjęcia/Łódź.jpg"]),
        ("utf-8", ["Größe.txt", "東京.txt"]),
    ],
)
def test_names_are_read_in_the_code_page_of_the_whole_archive(codec, names):
    members = read_members(zip_from_windows(names, codec), UNATTENDED)
    assert [member.name for member in members] == [*names, "flagged ☃.txt"]
