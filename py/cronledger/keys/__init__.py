"""Private files: the home, keyrings, credentials and encrypted secrets."""
