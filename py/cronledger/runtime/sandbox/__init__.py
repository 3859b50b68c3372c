"""Sandboxes: what a run in one is given, and the limits that the kernel holds it to."""
