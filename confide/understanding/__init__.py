"""The shared encoder, its heads and the crisis guard. Nothing here imports torch."""
