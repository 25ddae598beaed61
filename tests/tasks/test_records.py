"""The audit finds by itself which fields of a record each fact reads."""

import numpy as np
import pytest

from rewardlab.analysis.audit import AuditRequest
from rewardlab.analysis.nonstationary import audit_reward
from rewardlab.analysis.options import AuditOptions
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.rewards.formula import parse_formula
from rewardlab.tasks.grid.actions import DIRECTION
from rewardlab.tasks.loading import load_task
from rewardlab.tasks.records import field, fields_read


def test_a_new_fact_is_audited_rightly_without_being_listed_anywhere():
    task = load_task("MiniGrid-Empty-5x5-v0", {})
    task.readers = {**task.readers, "heading": field(DIRECTION)}
    reward, intent = (parse_formula(text, task, {}) for text in ("heading", "success"))
    options = AuditOptions(repair=False, level_seed=0)
    audit = audit_reward(AuditRequest("Empty", task, RewardSpec(reward, 0.5), intent, options))
    assert audit.value == pytest.approx(3 / (1 - 0.5))  # one turn left, to the north, for ever


@pytest.mark.parametrize("reader", [lambda each: each[5:7], lambda each: np.sum(each, -1)])
def test_a_reader_that_could_hide_a_field_fails_loudly(reader):
    with pytest.raises(TypeError, match="one field at a time"):
        fields_read([reader])
