"""A Project's Env rows and their versions."""
