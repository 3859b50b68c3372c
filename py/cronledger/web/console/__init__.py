"""The pages, by feature. Every request passes common/page_guard.py."""
