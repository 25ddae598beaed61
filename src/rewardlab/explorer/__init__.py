"""Self-modifying learners that keep only the changes after which reward came faster."""
