"""Fetching a repository, choosing its files and reading their headers. It knows no store."""
