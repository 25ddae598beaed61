"""Results as a script prints them and a notebook shows them."""

import html
import io
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console, RenderableType
from rich.text import Text

from rewardlab.core.errors import printable
from rewardlab.report.tables import (
    NOTES,
    measure_tables,
    policy_rows,
    remarks,
    rich_table,
    terminal_table,
    training_tables,
)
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
        yield Text(printable(self.question), style="bold")
        answers = self.answers()
        for task, paragraphs in answers.items():
            if len(answers) > 1:
                yield Text(printable(f"\n{task}"), style="bold")
            for paragraph in paragraphs:
                yield Text(printable(f"\n{paragraph}"))
        for task in self.by_task():
            yield Text()
            yield from self._task_blocks(task)
        yield Text()

    def _task_blocks(self, task: str) -> Iterator[RenderableType]:
        outcomes = self.best_first(task)
        yield terminal_table(task, self.standings[task])
        tables = [
            *(
                ("Metrics and constraints", rows, NOTES["measures"])
                for rows in measure_tables(outcomes)
            ),
            *(
                ("Constraints during training", rows, NOTES["training"])
                for rows in training_tables(outcomes)
            ),
            ("Your own policies", policy_rows(outcomes), NOTES["policies"]),
        ]
        for title, rows, note in tables:
            if rows:
                yield Text()
                yield rich_table(title, rows, [note])
        notes = [f"{each.label}: {' '.join(said)}" for each in outcomes if (said := remarks(each))]
        if caution := outcomes[0].evidence.references.caution:
            notes.append(f"Warning: {caution}.")
        for note in notes:
            yield Text(printable(f"\n{note}"))
