"""The reply index and the knowledge search."""
