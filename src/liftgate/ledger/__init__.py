"""The ledger: every decision that was sent, and what came of it."""
