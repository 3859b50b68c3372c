"""The released name of adoption/compare.py. Nothing resident may import it."""

from cronledger.adoption.compare import EQUAL, SKIPPED, Account, Comparison, compare

__all__ = ["EQUAL", "SKIPPED", "Account", "Comparison", "compare"]
