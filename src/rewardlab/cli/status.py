"""Exit statuses other than 0."""

BAD_INPUT = 2
UNFINISHED = 3
