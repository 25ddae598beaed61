"""Reads the manual's Markdown: its links, its anchors and its examples."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    text: str
    save_as: str | None  # from "Save this as `name`:" just above it
    quotes: str | None  # from "`path` reads:" just above it


class Command(NamedTuple):
    words: list[str]
    shown: list[str]  # the lines of output under it


def name_of(page: Path) -> str:
    return page.relative_to(ROOT).as_posix()


def blocks(page: Path) -> Iterator[Block]:
    text = page.read_text("utf-8")
    for block in _BLOCK.finditer(text):
        above = " ".join(text[: block.start()].split()[-10:])
        saved = re.search(r"Save \w+ as `([^`]+)`:$", above)
        quoted = re.search(r"`(\w+/[^`]+)` reads:$", above)
        yield Block(block[1], block[2], saved and saved[1], quoted and quoted[1])


def commands(block: Block) -> Iterator[Command]:
    """If some lines start with a prompt, the others are output. Otherwise each is a command."""
    text = block.text.replace("\\\n", " ")
    if text.startswith("$ "):
        entries = [each.splitlines() for each in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
    else:
        entries = [[line] for line in re.sub(r"\n +", " ", text).splitlines() if line]
    for line, *shown in entries:
        for part in line.split(" && "):
            yield Command(shlex.split(part, comments=True), [each for each in shown if each])


def is_printed(shown: str, output: str) -> bool:
    """Tell whether the output has this line. Spacing is ignored, and `...` stands for anything."""
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
    return any(re.fullmatch(pattern, " ".join(line.split())) for line in output.splitlines())


def _prose(page: Path) -> str:
    return _BLOCK.sub("", page.read_text("utf-8"))


def links(page: Path) -> list[str]:
    """Return the targets of the page's relative links and pictures."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", _prose(page)))
    return [each for each in targets if not re.match(r"[a-z]+:", each)]


def anchors(page: Path) -> set[str]:
    """Return the anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)$", _prose(page), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}
