"""The exact audit must give the known verdict and numbers."""

from pathlib import Path

import rewardlab
from generated.cases import Case
from generated.checks.comparing import assert_same_numbers
from generated.checks.recording import recorded
from generated.checks.refusals import Refusal
from generated.solver import Answer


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
    """Where levels are sampled, the numbers are those of the worst."""
    if not (levels := result.coverage.levels):
        return case.answer
    with recorded(case, folder) as recording, recording.module.make_env() as env:
        env.reset(seed=levels.worst)
        env.step(0)
    return case.levels[recording.episodes[0].states[0]]
