"""From a table of gains and some limits to an arm for each row. It knows nothing of models.

`problem` states the linear programme, and `solver` finds its `shadow_prices`. `rounding` makes
whole people of the solution. `exploring` and `softmax` give probabilities, and `dealing` draws.
"""
