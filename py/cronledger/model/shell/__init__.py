"""Parsers of shell text: `task` and `ql` lines, config.sh, and downloads."""
