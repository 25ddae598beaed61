"""Fills a page's template. Users' text is escaped, so that it stays text."""

from pathlib import Path
from typing import Any

import jinja2

from rewardlab.core.files import replacing
from rewardlab.report.tables import comparison_rows

_SEEDS_FOR_INTERVALS = 10  # with fewer, a bootstrap's are too narrow


def write_page(package: str, template: str, path: Path, **content: Any) -> None:
    """Render a template of `package`, which may extend those of the report."""
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*map(jinja2.PackageLoader, (package, "rewardlab.report"))]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template(f"{template}.html.jinja").render(
        comparison_rows=comparison_rows, seeds_for_intervals=_SEEDS_FOR_INTERVALS, **content
    )
    with replacing(path) as file:
        file.write(page)
