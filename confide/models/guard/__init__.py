"""The crisis guard's classifier."""
