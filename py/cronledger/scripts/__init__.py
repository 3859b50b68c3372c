"""Script and config files, hooks, and libraries."""
