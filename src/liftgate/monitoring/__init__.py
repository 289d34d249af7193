"""Whether a version still meets the people it was trained on, and earns what it promised."""
