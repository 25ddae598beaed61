"""Fills a page's template. Users' text is escaped, so that it stays text."""

from pathlib import Path
from typing import Any

import jinja2

from rewardlab.core.errors import InputError
from rewardlab.core.files import replacing
from rewardlab.report.glossary import Glossary
from rewardlab.report.tables import NOTES, comparison_rows
from rewardlab.study.results.methods import methods_paragraphs
from rewardlab.study.storage.listing import Listing
from rewardlab.study.storage.store import Store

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
    glossary = Glossary()
    templates.globals |= {"glossary": glossary, "comparison_rows": comparison_rows, "notes": NOTES}
    templates.globals["methods_of"] = _methods_of
    page = templates.get_template(f"{template}.html.jinja").render(
        seeds_for_intervals=_SEEDS_FOR_INTERVALS, **content
    )
    with replacing(path) as file:
        file.write(page)


def _methods_of(folder: Path) -> list[str]:
    try:
        return methods_paragraphs(Listing(Store(folder)))
    except InputError as error:  # the rest of the page does not need what is damaged
        return [f"The methods could not be read: {error}."]
