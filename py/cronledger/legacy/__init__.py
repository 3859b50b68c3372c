"""Reading a QingLong 2.x panel. Knows nothing of the store."""
