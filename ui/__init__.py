"""The Gradio page: a client of the public API."""
