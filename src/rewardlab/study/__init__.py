"""Studies, which train every design on every seed and compare the results."""
