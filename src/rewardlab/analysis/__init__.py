"""What that asks for: enumerate, solve, explain, scan."""
