"""From a study file to its runs, with every check that needs no training."""
