"""Fitted models as a policy stores and applies them. Nothing here trains."""

from liftgate.models.model import Constant, Model, load_model

__all__ = ["Constant", "Model", "load_model"]
