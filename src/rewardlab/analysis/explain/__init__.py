"""The audit's explanation of a verdict: a witness, findings and their words."""
