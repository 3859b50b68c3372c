"""Options, tables and prompts that the commands share."""
