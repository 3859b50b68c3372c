"""The audit trail, the ledger of adoptions, and `verify`."""
