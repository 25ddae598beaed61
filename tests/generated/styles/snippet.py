"""The pieces of source that one way of writing adds to an environment."""

from typing import NamedTuple


class Snippet(NamedTuple):
    top: str = ""  # above the class
    init: str = ""
    reset: str = ""
    step: str = ""
    methods: str = ""
    value: str = ""  # an expression, whose meaning depends on the part
