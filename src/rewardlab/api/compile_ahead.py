"""On first use, compiles the learner on another core while this process compiles the task."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import loky
from numba.core import event

from rewardlab.core.numba_internals import Kernel


class _Rehearsal(event.Listener):
    """Starts the rehearsal when a kernel is first missing from the cache, and never otherwise."""

    process: subprocess.Popen | None = None

    def on_start(self, compiling: Any) -> None:
        if self.process or not isinstance(compiling.data["dispatcher"], Kernel):
            return
        if loky.cpu_count() > 1:
            # Should it fail, whoever needs the learner compiles it. -P ignores the working folder.
            command = [sys.executable, "-P", "-m", "rewardlab.learn.rehearsal"]
            quiet = subprocess.DEVNULL
            with suppress(OSError):
                self.process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)

    def on_end(self, compiled: Any) -> None:
        pass


@contextmanager
def learner_compiled_ahead(is_wanted: bool = True) -> Iterator[None]:
    rehearsal = _Rehearsal()
    try:
        with event.install_listener("numba:compile", rehearsal) if is_wanted else nullcontext():
            yield
    finally:
        if rehearsal.process:
            rehearsal.process.kill()
            rehearsal.process.wait()
