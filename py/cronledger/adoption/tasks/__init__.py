"""Publishing a panel's tasks, and following its later edits."""
