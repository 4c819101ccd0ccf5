"""Measures of the trained parts."""
