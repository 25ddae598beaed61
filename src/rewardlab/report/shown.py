"""A study's results as a script prints them and a notebook shows them."""

import html
import io

from rich.console import Console

from rewardlab.report.final import terminal_table
from rewardlab.study.summary import Summary


class Results(Summary):
    def __repr__(self) -> str:
        text = io.StringIO()
        for task, outcomes in self.by_task().items():
            Console(file=text, width=100, force_jupyter=False).print(terminal_table(task, outcomes))
        lines = [f"unfinished: {label}: {cause}" for label, cause in self.unfinished.items()]
        return text.getvalue() + "\n".join([*lines, f"Report: {self.report}"])

    def _repr_html_(self) -> str:
        page = html.escape(self.report.read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:40rem;border:0"></iframe>'
