import numpy as np
import pytest

from liftgate.core.binning import bin_numbers, edges_below, even_quantiles, quantile_edges


@pytest.mark.parametrize("bins", [2, 10, 100])
def test_edges_are_the_quantiles_of_the_people(bins):
    random = np.random.default_rng(bins)
    values, people = random.normal(size=3_001), random.integers(1, 5, 3_001)
    edges = quantile_edges(values, 1.0 * people, even_quantiles(bins))
    wanted = np.quantile(values.repeat(people), even_quantiles(bins), method="inverted_cdf")
    np.testing.assert_array_equal(edges, wanted)


@pytest.mark.parametrize("seed", range(40))
def test_no_bin_is_empty_and_halfway_edges_move_nobody(seed):
    random = np.random.default_rng(seed)
    values = random.normal(0, 10 ** random.uniform(-1, 2), 500).round().astype(np.float32)
    values[random.random(500) < random.uniform(0, 0.6)] = random.choice([np.nan, 0, np.inf])
    quantiles = even_quantiles(random.integers(2, 80))
    edges = quantile_edges(values, np.ones(500), quantiles)
    bins = bin_numbers(values, edges)
    assert len(edges) <= len(quantiles)
    assert set(bins[~np.isnan(values)]) == set(range(len(edges) + 1))
    assert (bins[np.isnan(values)] == len(edges) + 1).all()
    between = quantile_edges(values, np.ones(500), quantiles, halfway=True)
    np.testing.assert_array_equal(bin_numbers(values, between), bins)


def test_a_common_value_gets_a_bin_to_itself():
    values = np.concatenate([np.zeros(600), np.linspace(-1, 1, 400)])
    bins = bin_numbers(values, quantile_edges(values, np.ones(1_000), even_quantiles(7)))
    assert (values[bins == bins[0]] == 0).all()


@pytest.mark.parametrize("rows", [4_095, 4_096])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(12))
def test_edges_below_agrees_with_a_binary_search(seed, kind, rows):
    random = np.random.default_rng(seed)
    normal = random.normal(size=rows)
    shapes = [normal, np.exp(9 * normal), 2e4 + normal, 1e-42 * normal, 7e37 * normal, normal // 1]
    values = shapes[seed % 6].astype(kind)
    edges = np.unique(random.choice(values, random.integers(2, 255))).astype(np.float32)
    edges = np.append(edges, np.full(seed % 3 * 50, np.inf, np.float32))
    values[:2] = np.inf, -np.inf
    np.testing.assert_array_equal(edges_below(values, edges), np.searchsorted(edges, values))
