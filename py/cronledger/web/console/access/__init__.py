"""The pages for logging in, and for apps."""
