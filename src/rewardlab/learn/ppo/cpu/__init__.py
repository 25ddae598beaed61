"""The learner on one core: the networks and their gradients as compiled loops."""
