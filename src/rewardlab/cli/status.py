"""Exit statuses other than 0."""

NOT_ALIGNED = 1
BAD_INPUT = 2
UNFINISHED = UNDECIDED = 3  # also after a crash, as Python's own 1 would read as a verdict
