"""Finds the exact model of a Python environment, from its own `step` and `reset`."""
