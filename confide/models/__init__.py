"""Everything that is trained, one folder a model. These need torch; serving does not."""
