"""Everything that is trained, one folder a model. These need torch; serving the graph does not."""
