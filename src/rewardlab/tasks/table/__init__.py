"""Tasks written as a CSV table of transitions."""
