"""The methods block says what the runs really did."""

import rewardlab
from rewardlab.learn.ppo import networks


def test_it_gives_the_sizes_of_the_evaluations_and_of_the_networks(tmp_path):
    learner = {"network": "dissertation", "memory": True}
    designs = {"a": "native", "b": {"reward": "native", "learner": learner}}
    study = {"task": "MountainCar-v0", "intent": "native", "seeds": 1, "steps": 4096}
    study |= {"designs": designs, "evaluations": {"count": 2, "budget": 0.1}}
    rewardlab.run(study, out=tmp_path, workers=1, progress=False)
    results = rewardlab.load(tmp_path)
    assert {row["episodes"] for row in results.evaluations} == {2, 10}
    text = results.methods()
    assert "The last evaluation had 10 episodes, and the earlier ones had 2 episodes." in text
    for widths in (
        (networks.SPARSE_WIDTH, *networks.HIDDEN["sparse"]),
        networks.HIDDEN["dissertation"],
    ):
        assert "ReLU layers of {} and {} units".format(*widths) in text
    assert "({} and {} channels)".format(*networks.CHANNELS) in text
    assert f"GRU of {networks.MEMORY} units" in text and "search" not in text
