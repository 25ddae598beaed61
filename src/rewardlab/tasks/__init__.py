"""Tasks: worlds that report facts about each step, and pay nothing."""
