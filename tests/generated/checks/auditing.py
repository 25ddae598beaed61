"""The exact audit must give the known verdict and numbers."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scipy.stats import binom

import rewardlab
from generated.cases import Case
from generated.checks.comparing import is_close
from generated.checks.recording import recorded
from generated.checks.refusals import Refusal
from generated.solver import Answer, Solver
from generated.styles.chance import GENERATORS
from generated.worlds import State


def audit(case: Case, folder: Path) -> None:
    options = {"method": "exact", "repair": False, "outlook": False}
    result = rewardlab.audit(case.write(folder), case.reward, **case.audit_options(), **options)
    if result.verdict == "undecided":
        raise Refusal(result.message)
    assert result.verdict == case.verdict, f"not {case.verdict}, but {result}".splitlines()[0]
    reported, known = {"value": result.value, **dict(result.intent)}, {}
    for answer in _answers(case, folder, result.coverage.levels):
        known = {"value": answer.value, "worst": answer.worst, "best": answer.best}
        known |= {} if answer.possible is None else {"possible": answer.possible}
        if all(is_close(reported[name], known[name]) for name in known):
            return
    raise AssertionError(f"{reported}, not {known}")


def _answers(case: Case, folder: Path, levels: Any) -> Iterator[Answer]:
    """Sampled levels give the numbers of the worst, or under constraints those of the sample."""
    if not levels:
        yield case.answer
    elif case.problem.constraints:
        for counts in _samples(case, folder, levels.seeds):
            shares = {start: count / counts.total() for start, count in (+counts).items()}
            yield Solver(case.rules, shares).answer()
    else:
        for counts in _samples(case, folder, [levels.worst]):
            yield from (case.levels[start] for start in +counts)


def _samples(case: Case, folder: Path, seeds: list[int]) -> Iterator[Counter[State]]:
    """Count the starts of these seeds. If seeds do not decide them, yield each likely count."""
    if GENERATORS[case.style.generator].ignores_seed:
        (first, chance), (second, _) = case.world.first_states().items()
        least, most = binom.interval(1 - 1e-6, len(seeds), chance)
        for count in range(int(least), int(most) + 1):
            yield Counter({first: count, second: len(seeds) - count})
        return
    with recorded(case, folder) as recording, recording.module.Yard() as env:
        for seed in seeds:
            env.reset(seed=seed)
            env.step(0)
    yield Counter(played.states[0] for played in recording.episodes)
