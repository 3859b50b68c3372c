"""Planning, applying and rolling back the move of a panel's Envs."""
