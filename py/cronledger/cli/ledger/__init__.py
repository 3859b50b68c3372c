"""cronledger ledger, audit and verify"""
