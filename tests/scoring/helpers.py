from liftgate import fit
from tests.experiment.helpers import customers, from_frame


def train(frame=None, data=None, method="two_model", **policy):
    """A policy that gives every arm to somebody."""
    frame = customers(1500) if frame is None else frame
    frame = frame.assign(y=frame.y + (frame.arm != "No Mail") * (frame.age - 45) / 30 + 1)
    return fit(from_frame(frame, **(data or {})), method=method, base="linear", **policy)
