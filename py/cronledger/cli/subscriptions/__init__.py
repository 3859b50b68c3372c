"""cronledger subscription"""
