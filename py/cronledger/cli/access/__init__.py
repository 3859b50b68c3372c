"""The commands for users, roles, Projects and apps."""
