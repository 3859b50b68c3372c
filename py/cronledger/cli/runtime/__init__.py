"""cronledger serve, and the processes that it starts for itself."""
