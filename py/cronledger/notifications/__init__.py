"""Channels, and the outbox of messages for them."""
