"""Turns a study file into its runs, and makes every check that needs no training."""
