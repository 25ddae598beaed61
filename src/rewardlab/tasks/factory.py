"""Builds copies of a Gymnasium environment, and closes every one that it has built."""

import sys
from collections.abc import Callable, Collection
from typing import Any

from rewardlab.core.stopping import uninterrupted
from rewardlab.core.usercode import UserCodeError, blaming, when_done


class EnvFactory:
    def __init__(self, name: str, make: Callable[..., Any], keywords: Collection[str] = ()) -> None:
        """`make` is told whether the copy will be drawn, and takes these further keywords."""
        self.name, self._make, self.keywords = name, make, keywords
        self._open: dict[int, Any] = {}
        self._will_close = False

    def __call__(self, draw: bool = False, **offered: Any) -> Any:
        """Build a copy. Of the `offered` keywords, it gets those that it takes."""
        with uninterrupted():  # as a half-built environment cannot be closed
            env = self._make(draw, **{key: offered[key] for key in offered if key in self.keywords})
            if not (self._open and self._will_close):
                self._will_close = when_done(self.close)
            self._open[id(env)] = env
        return env

    def is_open(self, env: Any) -> bool:
        return id(env) in self._open

    def close_one(self, env: Any) -> None:
        with uninterrupted(), blaming(self.name):
            self._open.pop(id(env)).close()

    @uninterrupted()
    def close(self) -> None:
        """Close every open copy.

        One copy that fails to close must not keep the others open, or undo finished work.
        """
        failures = set()
        while self._open:
            try:
                with blaming(self.name):
                    self._open.popitem()[1].close()
            except UserCodeError as error:
                failures.add(str(error))
        for failure in failures:
            print(f"warning: {self.name} could not be closed: {failure}", file=sys.stderr)
