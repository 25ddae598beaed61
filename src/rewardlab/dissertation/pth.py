"""Reads the weights out of the original study's pickled agents, with no PyTorch.

A pickle names the classes and functions that rebuild it. Each name on the allow-list gets an inert
stand-in, and any other name is refused, so nothing that a file asks for is ever run.
"""

import pickle
import re
import zipfile
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from rewardlab.core.errors import InputError

_MOST_BYTES = 200_000_000
_MODULES = {
    "models.MiniGridAgent",
    "models.ConvBase",
    "torch.nn.modules.activation.ReLU",
    "torch.nn.modules.container.Sequential",
    "torch.nn.modules.conv.Conv2d",
    "torch.nn.modules.linear.Linear",
    "torch.nn.modules.pooling.MaxPool2d",
}
_UNUSED = {
    "__builtin__.set",
    "_codecs.encode",
    "numpy._core.multiarray.scalar",
    "numpy.core.multiarray.scalar",
    "numpy.dtype",
    "torch.FloatStorage",
}


def _stand_in() -> type:
    class StandIn:
        state: Any = None

        def __init__(self, *arguments: Any) -> None:
            pass

        def __setstate__(self, state: Any) -> None:
            self.state = state

    return StandIn


def _tensor(storage: bytes, offset: int, shape: Any, strides: Any, *rest: Any) -> np.ndarray:
    # NumPy checks that the view stays within the storage.
    return np.ndarray(
        shape, "<f4", bytes(memoryview(storage)), 4 * offset, [4 * n for n in strides]
    )


# The C unpickler would let a file make it allocate any amount of memory.
class _Reader(pickle._Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        super().__init__(BytesIO(archive.read(name)))
        self._archive, self._folder = archive, name.removesuffix(".pkl")

    def find_class(self, module: str, name: str) -> Any:
        match f"{module}.{name}":
            case "collections.OrderedDict":
                return lambda: type("Dict", (dict,), {})()
            case "torch._utils._rebuild_tensor_v2":
                return lambda *arguments: _tensor(*arguments)
            case "torch._utils._rebuild_parameter":
                return lambda tensor, *rest: tensor
            case known if known in _MODULES | _UNUSED:
                return _stand_in()
        raise InputError(f"it asks for {f'{module}.{name}'!r:.80}, which is no part of an agent")

    def persistent_load(self, key: Any) -> bytes:
        return self._archive.read(f"{self._folder}/{key[2]}")


def _parameters(module: Any, prefix: str = "", depth: int = 3) -> Iterator[tuple[str, Any]]:
    yield from ((prefix + name, value) for name, value in module.state["_parameters"].items())
    for name, child in module.state["_modules"].items() if depth else ():
        yield from _parameters(child, f"{prefix}{name}.", depth - 1)


def read_pth(path: Path) -> dict[str, np.ndarray]:
    """Read the weights under our names. They are views, so check their shapes before copying."""
    weights = {}
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MOST_BYTES:
                raise InputError(f"it is over the limit of {_MOST_BYTES // 10**6} MB")
            agent = _Reader(archive).load()
        for name, array in _parameters(agent):
            # A head's layers are numbered along with their ReLUs, and its matrices are [out, in].
            if head := re.fullmatch(r"(actor|critic)\.(\d+)\.(\w+)", name):
                weights[f"{head[1]}.{int(head[2]) // 2}.{head[3]}"] = array.T
            else:
                weights[name.removeprefix("conv.")] = array.view()
    except InputError:
        raise
    except Exception:  # a damaged pickle can raise anything
        raise InputError("it is not an agent that the original study's code saved") from None
    return weights
