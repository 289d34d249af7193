"""Prefect flows. Installed as `liftgate.flows`."""
