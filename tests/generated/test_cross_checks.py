"""A quick sample of the generated cases. `benchmarks/cross_checks.py` runs thousands."""

from dataclasses import replace

import pytest

from generated.cases import aligned_cases, generate
from generated.checks.refusals import Refusal
from generated.checks.table import CHECKS, Check, outcome_of

QUICK = [interface for interface, check in CHECKS.items() if check.every <= 10]


@pytest.mark.parametrize("interface", QUICK)
def test_an_interface_is_never_wrong_and_seldom_refuses(interface, tmp_path):
    seeds = range(0, 40, max(CHECKS[interface].every // 2, 1))
    outcomes = {seed: outcome_of(interface, generate(seed), tmp_path) for seed in seeds}
    assert {seed: detail for seed, (kind, detail) in outcomes.items() if kind == "wrong"} == {}
    assert sum(kind == "right" for kind, _ in outcomes.values()) >= 0.7 * len(seeds)


@pytest.mark.parametrize("interface", QUICK)
def test_each_check_notices_another_formula(interface, tmp_path, monkeypatch):
    case = next(case for case in aligned_cases() if not case.problem.endings)
    assert outcome_of(interface, case, tmp_path).kind == "right"
    monkeypatch.setattr(type(case), "spelled", _with_a_thousandth_more(type(case).spelled))
    kind, detail = outcome_of(interface, case, tmp_path)
    assert kind == "wrong"
    assert detail.startswith("AssertionError")


def _with_a_thousandth_more(spelled):
    return lambda case, formula: f"({spelled(case, formula)}) + 0.001"


def test_a_refusal_passes_only_where_its_reason_is_true(tmp_path, monkeypatch):
    def refuse(case, folder):
        raise Refusal("your own failure must reset one copy at a time")

    monkeypatch.setitem(CHECKS, "refusing", Check(refuse))
    case = generate(0)
    case = replace(case, problem=replace(case.problem, endings={"failure": "fell"}))
    for vector, kind in [("by hand", "refused"), ("next step", "wrong")]:
        styled = replace(case, style=replace(case.style, vector=vector))
        assert outcome_of("refusing", styled, tmp_path).kind == kind
