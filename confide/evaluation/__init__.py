"""One protocol for scoring any dialogue system."""
