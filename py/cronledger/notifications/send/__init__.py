"""Delivers one message to one channel. It knows nothing of the store."""
