"""Ways to report a step: the observation, and `info`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from generated.styles.snippet import Snippet


class Observation(NamedTuple):
    snippet: Snippet  # its `step` and `value` show the variables `x`, `load`, `wet` and `fuel`
    decode: Callable[[Any], Any] = tuple
    is_vector: bool = False


def _observation(space: str, value: str, step: str = "", init: str = "") -> Snippet:
    return Snippet(init=f"self.observation_space = spaces.{space}\n{init}", step=step, value=value)


_BOX = "Box(0, 9, (4,), np.float32)"
OBSERVATIONS = {
    "Box": Observation(
        _observation(_BOX, "np.array([x, load, wet, fuel], dtype=np.float32)"), is_vector=True
    ),
    "reused Box": Observation(
        _observation(
            _BOX,
            "self.buffer",
            step="self.buffer[:] = x, load, wet, fuel",
            init="self.buffer = np.zeros(4, dtype=np.float32)",
        ),
        is_vector=True,
    ),
    "Discrete": Observation(
        _observation("Discrete(216)", "int(x + 6 * load + 18 * wet + 36 * fuel)"),
        lambda code: (code % 6, code // 6 % 3, code // 18 % 2, code // 36),
    ),
    "MultiDiscrete": Observation(
        _observation("MultiDiscrete([6, 3, 2, 6])", "np.array([x, load, wet, fuel])")
    ),
    "Tuple": Observation(
        _observation(
            "Tuple([spaces.Discrete(6) for _ in range(4)])", "int(x), int(load), wet, int(fuel)"
        )
    ),
    "Dict": Observation(
        _observation(
            "Dict(cell=spaces.Discrete(6), gauges=spaces.Box(0, 9, (3,)))",
            "{'cell': int(x), 'gauges': np.array([load, wet, fuel], dtype=np.float32)}",
        ),
        lambda parts: (parts["cell"], *parts["gauges"]),
    ),
}


class Info(NamedTuple):
    snippet: Snippet  # its `step` sets `info`
    names: dict[str, str] = {}  # noqa: RUF012  # the facts that get another name
    rare: tuple[str, ...] = ()  # the facts that most steps leave out


def _entries(kind: str = "", success: str = "success") -> str:
    events = {success: "won", "fell": "fell", "picked": "picked", "scrape": "scrape"}
    flags = ", ".join(f"{key}={kind}({value})" for key, value in events.items())
    return f"{flags}, cost=cost, pos=x, load=load"


INFOS = {
    "bool": Info(Snippet(step=f"info = dict({_entries('bool')})")),
    "np.bool_": Info(Snippet(step=f"info = dict({_entries('np.bool_')})")),
    "int": Info(Snippet(step=f"info = dict({_entries('int')})")),
    "np.float32": Info(Snippet(step=f"info = dict({_entries('np.float32')})")),
    "as they come": Info(Snippet(step=f"info = dict({_entries()})")),
    "is_success": Info(Snippet(step=f"info = dict({_entries('bool', 'is_success')})")),
    "reused": Info(
        Snippet(
            init="self.info = {}", step=f"self.info.update({_entries('bool')})\ninfo = self.info"
        )
    ),
    "with other entries": Info(
        Snippet(
            step=f"""
                info = dict({_entries("bool")})
                info["result"] = "won" if won else None
                info["action_mask"] = np.ones(self.action_space.n, dtype=np.int8)"""
        )
    ),
    "nested": Info(
        Snippet(
            step="""
                info = {"success": won, "pos": x, "load": load, "Bill": {"cost": cost}}
                info["events"] = {"fell": fell, "picked": picked, "scrape": scrape}"""
        ),
        {"cost": "bill_cost"} | {name: f"events_{name}" for name in ("fell", "picked", "scrape")},
    ),
    "only on some steps": Info(
        Snippet(
            step="""
                info = {"pos": x, "load": load, "cost": cost, "scrape": scrape}
                if picked:
                    info["picked"] = True
                if terminated or fell:
                    info["success"], info["fell"] = won, fell"""
        ),
        rare=("picked", "success", "fell"),
    ),
}
