"""`report.html`: one file that needs no network and no script."""

from base64 import b64encode
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import jinja2

from rewardlab.analysis.text import brief_lines
from rewardlab.report.figures import (
    COLOURS,
    TERM_STYLES,
    curves_svg,
    intent_limits,
    shown_terms,
    terms_svg,
)
from rewardlab.report.final import final_rows, remarks
from rewardlab.study.store import replacing
from rewardlab.study.summary import SOLVED_SUCCESS, Outcome, Summary


def write_report(results: Summary) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rewardlab.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    designs = dict.fromkeys(outcome.run.design for outcome in results.outcomes)
    colours = dict(zip(designs, cycle(COLOURS)))
    sections = [_section(outcomes, colours) for outcomes in results.by_task().values()]
    page = templates.get_template("report.html.jinja").render(
        results=results, brief_lines=brief_lines, sections=sections, solved_success=SOLVED_SUCCESS
    )
    with replacing(results.report) as file:
        file.write(page)


def _section(outcomes: Sequence[Outcome], colours: dict[str, str]) -> dict[str, Any]:
    limits = intent_limits(outcomes)
    panels = [
        {
            "outcome": outcome,
            "curves": b64encode(curves_svg(outcome, colours[outcome.run.design], limits)).decode(),
            "terms": list(zip(shown_terms(outcome), cycle(TERM_STYLES))),
            "accounts": shown_terms(outcome) and b64encode(terms_svg(outcome)).decode(),
            "remarks": remarks(outcome),
        }
        for outcome in outcomes
    ]
    return {"run": outcomes[0].run, "rows": final_rows(outcomes), "panels": panels}
