"""Plays a study's tasks before training: the user's own policies, and a check of the seeding."""

from itertools import groupby

from rewardlab.core.errors import at
from rewardlab.learn.controllers import load_controller
from rewardlab.learn.evaluation import earnings
from rewardlab.study.results.means import means_of
from rewardlab.study.spec.plan import Plan
from rewardlab.study.spec.runs import conditions
from rewardlab.study.storage.evidence import References

_MOST_STEPS, _FEWEST_EPISODES = 200_000, 10


def references_of(plan: Plan) -> dict[str, References]:
    """Return what was found, by condition."""
    controllers, found = {}, {}
    for name, reference in plan.policies.items():
        with at(f"policies.{name}"):
            controllers[name] = load_controller(reference)
    designs = [seeds[0] for seeds in conditions(plan.runs)]
    for task_name, group in groupby(designs, lambda run: run.task.name):
        task, runs = plan.tasks[task_name], list(group)
        caution = task.caution()
        for run in runs:
            found[run.condition] = References(
                caution=caution and caution.message,
                copies_differ=bool(caution and caution.copies_differ),
            )
        count = min(
            max(_MOST_STEPS // task.max_steps, _FEWEST_EPISODES), runs[0].evaluations.episodes
        )
        paying = [(run.problem([task]), run.final_context) for run in runs if controllers]
        for name, controller in controllers.items():
            with at(f"policies.{name}" + (f" on {task_name}" if len(plan.tasks) > 1 else "")):
                totals = earnings(paying, controller, 1, count)
            for run, (problem, _), own in zip(runs, paying, totals, strict=True):
                found[run.condition].policies[name] = {"episodes": count} | means_of(own, problem)
        task.close()
    return found
