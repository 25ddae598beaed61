"""Seeded small tasks with known answers, and checks that every interface agrees with them.

`cases.generate(seed)` is the way in. Only the modules under `checks/` import rewardlab.
"""
