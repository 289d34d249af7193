"""For analysts in a notebook: thin layers on the code that the pipeline uses."""

from liftgate.core.lazy import on_first_use

__getattr__ = on_first_use(__name__, estimator=("UpliftEstimator",))
