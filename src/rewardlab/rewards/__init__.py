"""Formulas that turn a task's facts into a reward."""
