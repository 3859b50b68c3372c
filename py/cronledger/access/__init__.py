"""Users, roles, apps, tokens and sessions."""
