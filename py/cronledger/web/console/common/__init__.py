"""The guard, the forms and the translation that all pages share."""
