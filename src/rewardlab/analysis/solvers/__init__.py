"""Dynamic programming that finds every optimal policy, and knows its own rounding error."""
