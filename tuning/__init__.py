"""The place of the Ray Tune searches. It has none yet."""
