"""Fetches a repository, chooses its files and reads their headers. It knows no store."""
