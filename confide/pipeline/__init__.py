"""The turn, written once against protocols, and the ways to run it."""
