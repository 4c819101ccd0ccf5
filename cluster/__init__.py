"""Starting Ray, and the `confide` command."""
