"""The graph as Ray Serve deployments, and its HTTP API."""
