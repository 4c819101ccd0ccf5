"""Load tests of any OpenAI-compatible server."""
