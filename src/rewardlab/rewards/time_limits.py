"""The rules for what a time limit means. docs/reference/learner.md explains them."""

from typing import Literal

TimeLimit = Literal["bootstrap", "deadline"]
LimitRule = Literal["bootstrap", "deadline", "none"]  # an audit can also leave the limit out
