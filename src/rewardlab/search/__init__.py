"""Hunts for exploits of a reward on tasks that have no model."""
