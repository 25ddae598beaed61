"""What it is worth: formulas that price the facts."""
