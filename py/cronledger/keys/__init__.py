"""Private files: the home, keyrings and credentials."""
