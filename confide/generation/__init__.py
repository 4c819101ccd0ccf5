"""The prompt, the decoding rules and the engines."""
