"""The dissertation's studies, with each published claim set beside their results."""
