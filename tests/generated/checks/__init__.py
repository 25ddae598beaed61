"""Checks that each of rewardlab's interfaces agrees with a case. `table.py` lists them."""
