"""Every audit that the manual shows is run, and must print the lines shown under it."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = "\n".join(path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
EXAMPLES = re.findall(r"^\$ \S*rewardlab (audit .*)\n((?:[^$`].*\n)*)", PAGES, re.MULTILINE)


@pytest.mark.parametrize(("line", "shown"), EXAMPLES, ids=[line for line, _ in EXAMPLES])
def test_an_example_prints_what_the_manual_says(line, shown, command, write):
    status, out, _ = command(*shlex.split(line))
    printed = [" ".join(each.split()) for each in out.splitlines()]
    assert status != 2 and shown
    for expected in filter(None, (" ".join(each.split()) for each in shown.splitlines())):
        assert expected in printed
