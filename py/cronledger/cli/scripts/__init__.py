"""cronledger script, hook and deps"""
