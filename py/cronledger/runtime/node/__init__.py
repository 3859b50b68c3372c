"""A node: it schedules runs and supervises them."""
