"""The audit trail, undo, and the ledger of adoptions."""
