"""Keeping secrets out of logs."""
