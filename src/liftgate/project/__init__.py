"""A project folder: its settings, inputs, registry and notices."""
