"""Reading and editing tasks, and their history."""
