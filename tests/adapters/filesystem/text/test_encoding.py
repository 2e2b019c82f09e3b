"""Text in legacy encodings, as it is read."""

import pytest

from tests.support import make_files


@pytest.mark.parametrize(
    ("codec", "line"),
    [
        ("cp1250", "Dziękuję za wiadomość, odpowiem w przyszłym tygodniu."),
        ("iso8859-2", "Książka leży na półce, a świeży chleb już się skończył."),
        ("cp1250", "Děkuji za zprávu, odpovím příští týden ve středu."),
        ("cp1254", "Mesajınız için teşekkürler, gelecek hafta yanıt vereceğim."),
        ("cp1252", "Merci pour votre réponse, à très bientôt à Besançon."),
        ("cp949", "메시지 감사합니다. 다음 주에 답장을 드리겠습니다."),
    ],
    ids=range(6),
)
def test_prose_is_read_in_its_own_encoding(agent, folder, codec, line):
    text = "".join(f"{number}. {line}\r\n" for number in range(40))
    make_files(folder, {"f.txt": text.encode(codec)})
    assert agent.blocks("read_file", path="f.txt")[0] == text
