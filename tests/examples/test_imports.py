import ast

from tests.support import ROOT


def test_examples_import_only_the_public_api():
    modules = set()
    for path in ROOT.glob("examples/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules |= {node.module} if isinstance(node, ast.ImportFrom) else {alias.name for alias in node.names}
    assert {module for module in modules if module.partition(".")[0] == "fsmcp"} == {"fsmcp.wrapper"}
