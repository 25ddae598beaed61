"""What is compiled ahead is what training then asks for."""

import subprocess
import sys

SCRIPT = """
import gc
from rewardlab.core.numba_internals import Kernel
from rewardlab.learn.episodes import Problem
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.learn.rehearsal import rehearse
from rewardlab.learn.trainer import Trainer, train
from rewardlab.rewards.formula import parse_formula
from rewardlab.tasks.loading import load_task

def compiled():
    kernels = [each for each in gc.get_objects() if type(each) is Kernel]
    return {(k.__name__, s) for k in kernels if ".learn." in k.__module__ for s in k.signatures}

rehearse()
ahead, task = compiled(), load_task("MiniGrid-DoorKey-5x5-v0", {})
reward = parse_formula("success", task, {})
train(Trainer(Problem(task, reward, reward), PPOConfig(total_timesteps=1), EvaluationConfig(), 1))
assert len(ahead) > 5 and compiled() == ahead, compiled() ^ ahead
"""


def test_the_rehearsal_compiles_all_of_the_default_learner_and_no_more():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
