"""Reads and writes a QingLong 2.x panel. It knows nothing of the store."""
