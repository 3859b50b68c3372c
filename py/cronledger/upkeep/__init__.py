"""Status, backups, restoring, copying a store, and changing keys."""
