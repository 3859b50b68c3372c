"""The exception that reaches a user, and the texts of its codes."""
