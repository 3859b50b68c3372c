"""Values and formats that every other package shares."""
