import argparse
import re
import tempfile
from pathlib import Path

from benchmarks import changes, documents, footprint, growth, rates, scale, servers, tools

PARTS = {
    "rates": rates,
    "tools": tools,
    "changes": changes,
    "documents": documents,
    "growth": growth,
    "footprint": footprint,
    "scale": scale,
}
PAGE = servers.HERE.parent / "docs/performance.md"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Times fsmcp beside its peers.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--write", action="store_true", help=f"put the results in {PAGE.name}")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    servers.install_node_packages()
    for name in options.parts or PARTS:
        sections, charts = [], {}
        with tempfile.TemporaryDirectory(prefix="fsmcp-bench-") as folder:
            for section in PARTS[name].run(Path(folder).resolve(), charts):
                print(section, flush=True)
                sections.append(section)
        if options.write:
            start, end = f"<!-- {name} -->\n", f"<!-- end of {name} -->"
            before, after = re.split(f"{start}.*{end}", PAGE.read_text(), flags=re.DOTALL)
            PAGE.write_text(before + start + "\n".join(sections) + end + after)
            for file, content in charts.items():
                PAGE.with_name(file).write_text(content)


if __name__ == "__main__":
    main()
