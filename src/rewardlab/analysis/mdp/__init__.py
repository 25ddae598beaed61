"""The MDP that an audit solves: a task's states, joined with what its formulas remember."""
