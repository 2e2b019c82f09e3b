from tests.support import make_files


def test_pages_list_every_file_once_while_files_come_and_go(agent, folder):
    names = [f"{a}/{b}/{n}" for a in ("a", "a b", "b") for b in "xy" for n in range(190)] + ["a/top", "z"]
    make_files(folder, dict.fromkeys(names, ""))
    listed, params = [], {}
    while True:
        page = agent.request("resources/list", params)["result"]
        listed += [resource["name"] for resource in page["resources"]]
        (folder / listed[-1]).unlink()
        if "nextCursor" not in page:
            break
        params = {"cursor": page["nextCursor"]}
    assert sorted(listed) == sorted(names)


def test_a_listed_uri_reads_as_text_or_bytes(agent, folder):
    make_files(folder, {"é #.md": "é".encode("utf-16"), "b.png": b"\0"})
    uris = [resource["uri"] for resource in agent.request("resources/list")["result"]["resources"]]
    assert [agent.request("resources/read", {"uri": uri})["result"]["contents"] for uri in uris] == [
        [{"uri": "file:///b.png", "mimeType": "image/png", "blob": "AA=="}],
        [{"uri": "file:///%C3%A9%20%23.md", "mimeType": "text/markdown", "text": "é"}],
    ]
    (template,) = agent.request("resources/templates/list")["result"]["resourceTemplates"]
    assert template["uriTemplate"] == "file:///{path}"


def test_a_bad_uri_or_cursor_is_a_protocol_error(agent):
    for uri in ("file:///missing", "file://host/x", "other:///x"):
        assert agent.request("resources/read", {"uri": uri})["error"]["code"] == -32002
    assert "denied" in agent.request("resources/read", {"uri": "file:///%2e%2e/x"})["error"]["message"]
    assert "error" in agent.request("resources/list", {"cursor": "nonsense"})
