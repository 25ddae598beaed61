"""Results as a script prints them and a notebook shows them."""

import html
import io
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console, RenderableType
from rich.text import Text

from rewardlab.core.errors import printable
from rewardlab.report.tables import policy_rows, rich_table, terminal_table, training_rows
from rewardlab.study.results.summary import Summary


class Shown:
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


class Results(Summary, Shown):
    __repr__ = Shown.__repr__

    def blocks(self) -> Iterator[RenderableType]:
        for task, outcomes in self.by_task().items():
            yield terminal_table(task, outcomes)
            if rows := training_rows(outcomes):
                yield rich_table("During training", rows, ["Sums over a seed's training episodes"])
            if rows := policy_rows(outcomes):
                yield rich_table("Your own policies", rows, ["Means over an episode"])
        answers = self.answers()
        for task, sentences in answers.items():
            heading = f"{task}: " if len(answers) > 1 else ""
            yield Text(printable(heading + " ".join(sentences)))
