"""Starts the processes of one run."""
