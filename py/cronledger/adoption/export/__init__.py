"""Writing a Project back into a QingLong database."""
