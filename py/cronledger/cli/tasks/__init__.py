"""cronledger task"""
