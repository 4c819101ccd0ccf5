"""The Gradio studio: a client of the public API."""
