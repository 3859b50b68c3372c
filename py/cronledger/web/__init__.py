"""HTTP: parse, call an operation, and render."""
