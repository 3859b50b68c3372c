"""The commands, by feature. Each parses, calls and prints."""
