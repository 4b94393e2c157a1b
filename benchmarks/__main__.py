"""`python -m benchmarks [TABLE]... [--only TEXT] [--write]` prints the published tables, losses included."""

import argparse
import re
from pathlib import Path

from benchmarks.tables import TABLES

DOCS = Path(__file__).parents[1] / "docs"

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)}; all by default")
parser.add_argument("--only", default="", metavar="TEXT", help="only the rows whose name holds this")
parser.add_argument("--write", action="store_true", help="put the tables in the docs")
args = parser.parse_args()
if set(args.tables) - set(TABLES) or (args.only and args.write):
    parser.error(f"name tables among {', '.join(TABLES)}; --write takes whole tables")
for name in args.tables or TABLES:
    lines = []
    for row in TABLES[name](args.only):
        new = [f"| {' | '.join(row)} |", *["|---" * len(row) + "|"] * (not lines)]
        lines += new
        print(*new, sep="\n", flush=True)
    print()
    if args.write and len(lines) > 2:
        table = "\n".join([f"<!-- {name} -->", *lines, ""])
        for page in DOCS.glob("*.md"):
            text = re.sub(rf"<!-- {name} -->\n(\|.*\n)*", lambda _, table=table: table, page.read_text("utf-8"))
            page.write_text(text, "utf-8")
