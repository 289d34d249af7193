"""Decisions over HTTP, one request at a time."""
