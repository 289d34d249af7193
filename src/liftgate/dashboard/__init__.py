"""Read-only pages on a project's registry, ledger and monitoring history."""
