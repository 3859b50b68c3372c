"""The review sheet and the signed decision file."""
