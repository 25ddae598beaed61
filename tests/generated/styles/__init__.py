"""Ordinary ways to write each part of an environment. A style is a choice of one for each part."""
