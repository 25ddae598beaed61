"""Any Gymnasium environment, run as itself."""
