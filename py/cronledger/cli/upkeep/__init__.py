"""cronledger status, backup, restore, db, keys and secrets"""
