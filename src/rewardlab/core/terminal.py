"""Prints lines that may hold a user's text."""

from rich.console import Console

from rewardlab.core.errors import printable


def say(console: Console, line: str) -> None:
    """Print a line that may hold a user's text."""
    console.print(printable(line), markup=False, emoji=False, highlight=False, soft_wrap=True)
