"""`rewardlab reproduce`: run every study of the dissertation, and judge its claims."""

from pathlib import Path
from typing import Any

from rewardlab.api.run import run
from rewardlab.core.files import check_can_hold_results
from rewardlab.dissertation.claims import HARD, Claim, all_claims
from rewardlab.dissertation.figures import (
    escape_figure,
    escape_rows,
    seed_rows,
    study_figure,
    write_table,
)
from rewardlab.report.display import Results
from rewardlab.report.style import save_figure, styled
from rewardlab.study.spec.study_file import bundled_studies

STUDIES = (
    *("time-cost", "gae-lambda", "lifetime", HARD, "energy-budget"),
    *("lifetime-bootstrap", "lifetime-shaped"),
)


def run_studies(folder: Path, **options: Any) -> dict[str, Results]:
    """Run the studies, and write each one's figure and table as it ends."""
    check_can_hold_results(folder)
    studies = {}
    for name in STUDIES:
        study = studies[name] = run(bundled_studies()[name], out=folder / name, **options)
        if study.outcomes:
            draw, rows = (escape_figure, escape_rows) if name == HARD else (study_figure, seed_rows)
            with styled():
                save_figure(figure := draw(study), folder, name)
                figure.savefig(folder / f"{name}.png", dpi=100)
            write_table(folder / f"{name}.csv", rows(study))
    return studies


def judge(studies: dict[str, Results], folder: Path) -> list[Claim]:
    claims = all_claims(studies)
    write_table(folder / "claims.csv", [claim_row(claim) for claim in claims])
    return claims


def claim_row(claim: Claim) -> dict[str, Any]:
    ours, p, verdict = claim.finding
    figures = ours.to_json("ours")
    low, high = figures["interval"] or (None, None)
    words = {"study": claim.study, "claim": claim.claim, "measure": claim.measure}
    return words | {"ours": figures["ours"], "low": low, "high": high, "p": p, "verdict": verdict}
