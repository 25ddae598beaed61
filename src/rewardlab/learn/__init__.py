"""Trains and evaluates agents, with a PPO that looks at each distinct observation once."""
