"""What the programs here share.  Each prints a line for each check."""
import re
import sys
from pathlib import Path


def check(passed, name, details=""):
    print("ok" if passed else "not ok", name)
    if not passed:
        print(name, details, file=sys.stderr)


def check_same(tool, heap, ours):
    """Compares two runs, which are lists of an operation's name and its result."""
    check(len(heap) == len(ours) > 0, f"{tool}: both runs have all operations")
    for (name, expected), (_, result) in zip(heap, ours):
        check(result == expected, f"{tool}: {name}", (result, expected))


def recipe(title):
    """The block of Python in the manual whose first line has this comment."""
    page = Path("docs/clients.md").read_text()
    return re.search(rf"^```python\n(# {re.escape(title)}.*?)^```$", page, re.M | re.S)[1]
