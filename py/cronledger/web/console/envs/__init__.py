"""The pages for Envs."""
