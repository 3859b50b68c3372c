"""Durations, sizes, instants and time zones, as people write them."""
