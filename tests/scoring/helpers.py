from liftgate import fit
from liftgate.decision import Deployment
from tests.experiment.helpers import customers, from_frame, settings


def train(frame=None, data=None, method="two_model", **policy):
    """A policy that gives every arm to somebody."""
    frame = customers(1500) if frame is None else frame
    frame = frame.assign(y=frame.y + (frame.arm != "No Mail") * (frame.age - 45) / 30 + 1)
    return fit(from_frame(frame, **(data or {})), method=method, base="linear", **policy)


def deployed(policy, number=1, **data):
    return Deployment(number, policy.priced_model, settings(**data))
