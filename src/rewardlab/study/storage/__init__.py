"""The results folder: runs, agents, tables and checkpoints."""
