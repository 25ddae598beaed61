"""The exact audit: it enumerates a task, solves it under a reward and explains the result."""
