"""The words that a page explains. It lists only those that it has used."""

from collections.abc import Iterable

from rewardlab.study.results.solving import SOLVED_SHARE

# A column's heading is its key, so a table marks its own entries as used.
_ENTRIES = {
    "Intent": "What you want from the agent, summed over an episode. Designs are scored on it, "
    "and never on their own rewards.",
    "Winner": "The tests confirm that this design beats every other.",
    "Leads": "This design came first on these seeds. The tests do not confirm that it beats "
    "every other.",
    "Disqualified": "This design cannot win, as its agents break a constraint or its best policy "
    "would.",
    "Against baseline": "What the tests confirm about this design, compared with the baseline. "
    "“Not confirmed” does not mean that the two are alike.",
    "Audit": "Whether the policies that earn the most reward also do what the intent wants. Open "
    "a design's verdict to see what it covers. The command “rewardlab audit” also suggests mends.",
    "Aligned": "Every policy that earns the most reward does what the intent wants. The reward "
    "may still be hard to learn.",
    "Misaligned": "A policy that earns the most reward falls short of the intent.",
    "Suspect": "A search found a policy that is paid more, and does worse on the intent, than "
    "another. A search cannot show that this policy is optimal.",
    "Undecided": "The audit could not settle the question. The reward may still be faulty.",
    "Unsolvable": "No policy can do what the intent asks, whatever the reward.",
    "Solved": "The number of seeds whose last evaluation solved the task. Its intent must be at "
    f"least {SOLVED_SHARE:.0%} of the way to the best possible, or within sampling error of it. "
    "With no exact audit, its success rate is compared with the best that was seen.",
    "Steps to solve": "The training steps before the first evaluation that solved the task, as "
    "the median over seeds. “Over” means that most seeds never got there.",
    "Final intent": "The intent at the last evaluation.",
    "Scaled intent": "The final intent, scaled on each task so that a random policy has 0 and the "
    "optimum has 1. Where those are unknown, the worst and the best seed take their places.",
    "Of optimum": "How far the final intent has come from a random policy's to the best possible. "
    "The best possible is that of a policy that sees the whole state. Sampling error can put a "
    "score a little above it.",
    "Mean over training": "The intent averaged over all of training, which is the area under its "
    "curve divided by the steps. Of two designs that end level, the faster has the higher mean.",
    "Scores": "A score is the interquartile mean over seeds: the mean without the best and the "
    "worst quarter.",
    "Brackets": "Brackets hold 95% intervals.",
    "Length": "The steps in an episode at the last evaluation, as the median over seeds.",
    "Own return": "What the design paid in an episode, without discount or curiosity, as the "
    "median over seeds. If it rises and the intent does not, the agent is paid for something else.",
    "Probability of improvement": "The chance that a seed of the one ahead beats a seed of the "
    "one behind. A tie counts half.",
    "Corrected p": "The p-value of a rank test, after Holm's correction for all the tests on this "
    "page. At 0.05 or less, the difference is confirmed. An unconfirmed one may still be real.",
    "Paid in training": "What each term paid in a training episode, curiosity included, as the "
    "median over seeds.",
    "Animation": "Up to 60 steps of the seed with the median final intent. Where the audit has an "
    "optimal episode on that level, it plays alongside.",
    "Heat map": "Where the seed with the median final intent spends its steps, over many "
    "episodes. Objects are drawn where they start.",
    "Discounted return": "What the reward pays a policy in an episode, with the discount. A search "
    "leaves potentials out of it, as they cannot change the best policy.",
}


class Glossary:
    def __init__(self) -> None:
        self._used: set[str] = set()

    def use(self, *terms: str) -> str:
        """Note that the page uses these terms. It returns nothing to print, for a template."""
        self._used.update(term.capitalize() for term in terms)
        return ""

    def entries(self) -> Iterable[tuple[str, str]]:
        return [(term, meaning) for term, meaning in _ENTRIES.items() if term in self._used]
