"""The exact audit must give the known verdict and numbers."""

from collections import Counter
from pathlib import Path

import rewardlab
from generated.cases import Case
from generated.checks.comparing import assert_same_numbers
from generated.checks.recording import recorded
from generated.checks.refusals import Refusal
from generated.solver import Answer, Solver
from generated.worlds import State
from rewardlab.core.random_streams import seed_global_generators


def audit(case: Case, folder: Path) -> None:
    options = {"method": "exact", "repair": False, "outlook": False}
    result = rewardlab.audit(case.write(folder), case.reward, **case.audit_options(), **options)
    if result.verdict == "undecided":
        raise Refusal(result.message)
    assert result.verdict == case.verdict, f"not {case.verdict}, but {result}".splitlines()[0]
    answer = _answer_shown(case, folder, result)
    known = {"value": answer.value, "worst": answer.worst, "best": answer.best}
    if answer.possible is not None:
        known["possible"] = answer.possible
    assert_same_numbers({"value": result.value, **dict(result.intent)}, known)


def _answer_shown(case: Case, folder: Path, result: rewardlab.Audit) -> Answer:
    """Sampled levels give the numbers of the worst, or under constraints those of the sample."""
    if not (levels := result.coverage.levels):
        return case.answer
    if not case.problem.constraints:
        (worst,) = _starts(case, folder, [levels.worst])
        return case.levels[worst]
    counts = Counter(_starts(case, folder, levels.seeds))
    shares = {start: count / counts.total() for start, count in counts.items()}
    return Solver(case.rules, shares).answer()


def _starts(case: Case, folder: Path, seeds: list[int]) -> list[State]:
    with recorded(case, folder) as recording, recording.module.Yard() as env:
        for seed in seeds:
            seed_global_generators(seed)
            env.reset(seed=seed)
            env.step(0)
    return [played.states[0] for played in recording.episodes]
