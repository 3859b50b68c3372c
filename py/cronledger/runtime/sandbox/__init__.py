"""Shuts a run in: what it is given, and the fence that the kernel holds around it."""
