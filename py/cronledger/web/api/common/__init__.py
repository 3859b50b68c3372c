"""The routing, the envelope and the validation that all handlers share."""
