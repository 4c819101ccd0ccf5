"""Searches of a model's settings on Ray Tune: the spaces, the trials and the report."""
