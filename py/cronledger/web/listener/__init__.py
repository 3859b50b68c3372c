"""From a socket to the application: who may hold a connection, send how much, and go first."""
