"""cronledger env"""
