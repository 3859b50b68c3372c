"""The commands that adopt a panel, and `export`."""
