"""The worlds and the loops of benchmarks/season.py."""
