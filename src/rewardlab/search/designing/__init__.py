"""Looks for the reward that teaches best."""
