"""Figures, the HTML page and the table of final results."""
