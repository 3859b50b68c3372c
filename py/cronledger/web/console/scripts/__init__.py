"""The pages for scripts, hooks and libraries."""
