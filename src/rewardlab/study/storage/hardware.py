"""Names the hardware of this process, so that a run can record what trained it."""

import platform
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def describe_hardware(device: str) -> str:
    """Name the processor, and the GPU too if `device` is "gpu"."""
    if device != "gpu":
        return _processor()
    import jax

    return f"{_processor()} with updates on {jax.devices()[0].device_kind}"


def _processor() -> str:
    """Return the processor's model. On Linux and macOS, `platform` knows only its family."""
    name = ""
    with suppress(OSError, subprocess.SubprocessError):
        if sys.platform == "darwin":
            command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
            name = subprocess.check_output(command, text=True, timeout=5)
        elif match := re.search(r"^model name\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M):
            name = match[1]
    return " ".join(name.split()) or platform.processor() or platform.machine()
