"""PPO: its settings, networks and advantages, and its update on a CPU or a GPU."""
