"""One file for each part of the console. A handler parses, calls, and renders or redirects."""
