"""Results as a script prints them and a notebook shows them."""

import html
import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rich.console import Console, RenderableType
from rich.text import Text

from rewardlab.core.errors import printable
from rewardlab.explorer.explorations import Explored
from rewardlab.explorer.lives import KEY_DOOR, TENTHS
from rewardlab.report.final import Row, rich_table, terminal_table
from rewardlab.study.results.answers import answers, number, with_interval
from rewardlab.study.results.summary import Summary


class _Shown:
    unfinished: dict[str, str]

    @property
    def report(self) -> Path:
        raise NotImplementedError

    def blocks(self) -> Iterator[RenderableType]:
        raise NotImplementedError

    def __repr__(self) -> str:
        text = io.StringIO()
        for block in self.blocks():
            Console(file=text, width=100, force_jupyter=False).print(block)
        lines = [f"unfinished: {label}: {cause}" for label, cause in self.unfinished.items()]
        return text.getvalue() + printable("\n".join([*lines, f"Report: {self.report}"]))

    def _repr_html_(self) -> str:
        page = html.escape(self.report.read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:40rem;border:0"></iframe>'


class Results(Summary, _Shown):
    __repr__ = _Shown.__repr__

    def blocks(self) -> Iterator[RenderableType]:
        for task, outcomes in self.by_task().items():
            yield terminal_table(task, outcomes)
        answers = self.answers()
        for task, sentences in answers.items():
            yield Text(printable(f"{task}: " * (len(answers) > 1) + " ".join(sentences)))


class ExplorerResults(Explored, _Shown):
    __repr__ = _Shown.__repr__

    @property
    def unit(self) -> str:
        return "cycles" if self.run.experiment == KEY_DOOR else "steps"

    def answers(self) -> list[str]:
        if not self.contests:
            return []
        return answers(
            (self.contests["last_tenth"], "goals in the last tenth"),
            (self.contests["whole_run"], "goals in the whole run"),
        )

    def table(self) -> list[Row]:
        rows = []
        for variant in self.curves:
            goals, gain = self.goals(variant), self.gain(variant)
            last = np.median(goals[:, -1])
            scores = (each.scores[variant] for each in self.contests.values())
            rows.append(
                {
                    "Variant": variant,
                    "Seeds": str(len(goals)),
                    "Goals, last tenth": with_interval(next(scores), brief=True),
                    "Whole run": with_interval(next(scores), brief=True),
                    f"{self.unit.title()} a goal": number(self.run.steps / TENTHS / last)
                    if last
                    else "",
                    "Gain": "" if gain is None or variant == "random" else number(gain),
                }
            )
        return rows

    def blocks(self) -> Iterator[RenderableType]:
        if self.curves:
            title = f"Experiment {self.run.experiment}, {self.run.steps:,} {self.unit}"
            note = (
                "Interquartile means and 95% intervals. The last two columns are of the median "
                "run's last tenth; the gain is its rate over that of random."
            )
            yield rich_table(title, self.table(), [note])
            yield Text(" ".join(self.answers()))
