"""/scripts and /configs"""
