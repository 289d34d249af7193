"""The outcome baseline, doubly robust scores, and contrasts between ways of assigning arms."""
