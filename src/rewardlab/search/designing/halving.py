"""Successive halving: many rewards get a short run, and the best of them longer and more seeds."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

from rewardlab.core.errors import InputError
from rewardlab.search.designing.recipes import Recipe
from rewardlab.search.designing.trials import Trials

RUNS_IN_A_BUDGET = 50  # by default, of the full length
FEWEST_RUNS = 16  # a smaller budget shortens the runs instead
_SHORT = 0.4  # of the full length, for the first round
_SPENT_AFTER = (0.18, 0.42, 0.54)  # the budget's share after each round; the rest prunes
_SPENT_AFTER_UNPRUNED = (0.3, 0.7, 1.0)
_MOST_CANDIDATES, _MOST_FINALISTS, _MOST_SEEDS = 60, 4, 5
_NO_WORSE = 0.015  # of the unit: what a simpler reward may lose


@dataclass
class Halving:
    trials: Trials
    steps: int  # of the training that the reward is meant for
    is_safe: Callable[[Recipe], bool]
    screens_all: bool  # whether audits cost so little that the first round waits for them
    neighbours: Callable[[Recipe], Iterable[Recipe]]
    rollout_size: int  # no run is shorter

    def __post_init__(self) -> None:
        budget = self.trials.budget
        self.length = max(min(self.steps, budget // FEWEST_RUNS), self.rollout_size)
        scale = math.sqrt(budget / self.length / RUNS_IN_A_BUDGET)
        self._seeds = min(max(round(2 * scale), 1), _MOST_SEEDS)
        self.untested: list[str] = []  # the terms for whose removal the budget did not last

    def finalists(self, candidates: Iterable[Recipe], baseline: Recipe | None) -> list[Recipe]:
        """Return safe rewards, best first. The first has been pruned."""
        trials, length, seeds = self.trials, self.length, self._seeds
        candidates = filter(self.is_safe, candidates) if self.screens_all else candidates
        first = [*islice(candidates, _MOST_CANDIDATES)]
        shares = _SPENT_AFTER if any(each.addends for each in first) else _SPENT_AFTER_UNPRUNED
        if not first:
            return []
        first = [*first[:1], *([baseline] if baseline else []), *first[1:]]
        short = max(int(_SHORT * length), int(shares[0] * trials.budget / len(first)))
        short = max(min(short, length), self.rollout_size)
        ranked = trials.ranked("Round 1", trials.within(first, short, 1, shares[0]), short, 1)

        second: Iterable[Recipe] = filter(
            self.is_safe, self._offspring([self._without_idle(each) for each in ranked])
        )
        second = islice(second, int(shares[1] * trials.budget / length / seeds) + 1)
        ranked = trials.ranked(
            "Round 2", trials.within([*second], length, seeds, shares[1]), length, seeds
        )

        third = trials.within(ranked[:_MOST_FINALISTS], length, 2 * seeds, shares[2])
        best = trials.ranked("Round 3", third, length, 2 * seeds) if len(third) > 1 else []
        ranked = [*best, *(each for each in ranked if each not in best)]
        return [self._pruned(ranked[0]), *ranked] if ranked else []

    def _without_idle(self, recipe: Recipe) -> Recipe:
        """Drop the terms that never paid, if the goal was reached all the same."""
        result = self.trials.results[str(recipe)]
        if result.intent <= 0:
            return recipe
        for addend in recipe.addends:
            if addend.weight > 0 and str(addend) in result.idle_terms:
                recipe = recipe.without(addend)
        return recipe

    def _offspring(self, ranked: Sequence[Recipe]) -> Iterator[Recipe]:
        """Yield the best candidates so far, in turn with sums and variants of the very best."""
        if not ranked:
            return iter(())
        best = ranked[0]
        sums = (best.plus(each.addends) for each in ranked[1:4] if each.base == best.base)
        new = chain(
            [*dict.fromkeys(each for each in sums if each not in ranked)][:1], self.neighbours(best)
        )
        mixed = chain(ranked[:2], chain.from_iterable(zip_longest(ranked[2:], new)))
        return iter({str(each): each for each in mixed if each}.values())

    def _pruned(self, recipe: Recipe) -> Recipe:
        """Remove one term after another, for as long as the reward does no worse without it."""
        trials, length = self.trials, self.length
        seeds = trials.results[str(recipe)].seeds
        enough = trials.score(recipe) - _NO_WORSE * trials.unit
        suspects = list(recipe.addends)
        while suspects:
            simpler = {recipe.without(each): each for each in reversed(suspects)}
            safe = [each for each in simpler if self.is_safe(each)]
            tried = trials.within(safe, length, self._seeds, 1)
            self.untested = [str(simpler[each]) for each in safe if each not in tried]
            # One seed's luck can hide a loss, but seldom invents a large one.
            ranked = trials.ranked("Pruning", tried, length, self._seeds)
            hopeful = [
                each for each in ranked if trials.score(each) >= enough - _NO_WORSE * trials.unit
            ]
            for each in hopeful:
                if not trials.within([each], length, seeds, 1):
                    self.untested += [str(simpler[other]) for other in hopeful]
                    return recipe
                if trials.ranked("Pruning", [each], length, seeds) and trials.score(each) >= enough:
                    recipe = each
                    suspects = [simpler[other] for other in hopeful[hopeful.index(each) + 1 :]]
                    break
            else:
                break
        return recipe


def check_budget(budget: int, rollout_size: int) -> None:
    if budget < (least := math.ceil(FEWEST_RUNS / _SHORT) * rollout_size):
        raise InputError(f"budget = {budget:,}: a search needs at least {least:,} steps")
