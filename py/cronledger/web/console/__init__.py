"""The console: pages rendered from `operations`. Every request comes through door.py."""
