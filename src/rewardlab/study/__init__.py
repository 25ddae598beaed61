"""Designs x seeds: the study file, running, storing and summing up."""
