"""Intrinsic rewards: curiosity from visit counts and from learned models."""
