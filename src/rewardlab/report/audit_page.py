"""A page for a saved audit. For a search, it draws each policy's pay against its intent."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from rewardlab.analysis.explain import text
from rewardlab.analysis.result_parts import PolicyScore
from rewardlab.analysis.results import Audit
from rewardlab.core.errors import InputError, at, printable
from rewardlab.report.display import Shown
from rewardlab.report.style import (
    GREY,
    PHONE_WIDTH,
    add_legend,
    grid_of_axes,
    pen,
    shortened,
    styled,
    svg_address,
)
from rewardlab.report.tables import Row
from rewardlab.report.templating import write_page
from rewardlab.study.results.answers import with_interval
from rewardlab.study.results.statistics import Estimate

_OUR_TITLE = "· rewardlab</title>".encode()


@dataclass(frozen=True, repr=False)
class AuditPage(Shown):
    source: Path
    audits: dict[str, Audit]  # by design; the key of a lone audit is empty
    unfinished: dict[str, str] = field(default_factory=dict)

    @property
    def report(self) -> Path:
        return self.source.with_suffix(".html")

    def blocks(self) -> Iterator[RenderableType]:
        for label, audit in self.audits.items():
            yield Text(printable(f"{label and f'{label} is '}{audit.verdict}: {audit.message}"))

    def to_json(self) -> dict[str, Any]:
        data = {label: audit.to_json() for label, audit in self.audits.items()}
        return data.get("") or {"designs": data}


def write_audit_page(source: Path) -> AuditPage:
    """Write the page of what `rewardlab audit --json` printed, beside that file."""
    with at(str(source)):
        page = AuditPage(source, _read(source))
    if page.report.exists() and not (page.report.is_file() and _is_ours(page.report)):
        raise InputError(f"{page.report}: rewardlab did not write it; move it, or rename {source}")
    with styled():
        sections = {label: _section(audit) for label, audit in page.audits.items()}
    write_page(
        "rewardlab.report", "audit", page.report, results=page, sections=sections, fewest_seeds=0
    )
    return page


def _is_ours(path: Path) -> bool:
    return _OUR_TITLE in path.read_bytes()


def _read(source: Path) -> dict[str, Audit]:
    try:
        content = json.loads(source.read_bytes())  # which may be UTF-16, as PowerShell saves it
        found = content.get("designs", {"": content})
        if audits := {label: Audit.model_validate(each) for label, each in found.items()}:
            return audits
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except (AttributeError, ValueError):
        pass
    raise InputError("give a results folder, or a file with the output of `rewardlab audit --json`")


def _section(audit: Audit) -> dict[str, Any]:
    widths = (8, PHONE_WIDTH - 0.5) if audit.candidates else ()
    drawn = [svg_address(_figure(audit, width)) for width in widths]
    return {
        "audit": audit,
        "figure": drawn,
        "evidence": [*map(_row, audit.evidence)],
        "candidates": [*map(_row, audit.candidates)],
        "text": str(audit),
        "mends": list(text.repair_lines(audit.coverage, audit.repairs)),
        "covered": [*text.coverage_lines(audit.coverage), *audit.notes],
    }


def _row(policy: PolicyScore) -> Row:
    def cell(mean: float, ends: list[float] | None) -> str:
        return with_interval(Estimate(mean, (ends[0], ends[1]) if ends else None), brief=True)

    return {
        "Policy": policy.name,
        "Discounted return": cell(policy.paid, policy.paid_interval),
        "Intent": cell(policy.intent, policy.intent_interval),
    }


def _figure(audit: Audit, width: float) -> Any:
    """Draw the policies. Under a sound reward, the best-paid would also be the highest."""
    (axes,), tried = grid_of_axes(1, 1, (width, 2.8)), audit.candidates
    points = [each.paid for each in tried], [each.intent for each in tried]
    keys = axes.plot(
        *points, "o", color=GREY, alpha=0.45, markeredgewidth=0, label="a policy tried"
    )
    names = [shortened(each.name) for each in audit.evidence]
    if audit.verdict == "suspect":
        names = ["the exploit", "a better policy, paid less"]
    for index, (each, marker) in enumerate(zip(audit.evidence, "Xs", strict=False)):
        style: dict[str, Any] = {"color": pen(1 - index).color, "markersize": 9}
        keys += axes.plot(each.paid, each.intent, marker, label=names[index], **style)
    axes.set(xlabel="discounted return", ylabel="intent")
    add_legend(axes.figure, {}, keys)
    return axes.figure
