"""The queue of runs, their logs, and pruning."""
