"""cronledger hook and deps"""
