"""The panel's protocol."""
