"""The pages for tasks."""
