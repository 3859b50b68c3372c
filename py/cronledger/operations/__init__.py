"""Daily work under policy."""
