"""A Project's settings."""
