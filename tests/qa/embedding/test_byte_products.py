import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fiberscope.qa.embedding import byte_products, neighbours
from fiberscope.qa.embedding.byte_products import encode, products

pytestmark = pytest.mark.skipif(not byte_products.AVAILABLE, reason="needs AVX2")


def awkward(count, length, rng):
    """Noise, and what strains 16 bits: repeats, a spike, one loud lane, equal sizes, and zeros."""
    flux = rng.normal(rng.choice([0, 50]), 1, (count + 6, length))
    flux[1] = flux[0]
    flux[2, length // 2] = 1e4
    flux[3, ::32] += 300
    flux[4], flux[5] = np.resize([7, 7, -7, -7], length), 0
    return (flux * 10 ** rng.uniform(-6, 6)).astype("f4")


@given(st.integers(0, 250), st.sampled_from([5, 32, 1536, 1570, 3100]), st.integers(0, 99))
def test_products_are_close_to_those_of_doubles(count, length, seed):
    rng = np.random.default_rng(seed)
    first, second = awkward(count, length, rng), awkward(3, length, rng)
    coded = encode([first])
    for other, other_coded in (
        (first, coded),
        (second, encode([second])),
        (-first, encode([-first])),
    ):
        found = products(coded, other_coded)
        error = np.abs(found - first.astype("f8") @ other.T.astype("f8"))
        lengths = np.outer(*(np.linalg.norm(each.astype("f8"), axis=1) for each in (first, other)))
        wrong = error > 0.04 * lengths  # a regular pattern rounds all one way
        assert not (np.triu(wrong) if other is first else wrong).any()


_PRODUCTS = """
import sys, numpy as np
from fiberscope.qa.embedding.byte_products import encode, products
flux = np.load(sys.argv[1])
np.save(sys.argv[1], products(encode([flux]), encode([flux[:20]])))
"""


def test_a_processor_with_avx2_alone_agrees(tmp_path):
    np.save(path := tmp_path / "flux.npy", flux := awkward(200, 3100, np.random.default_rng(0)))
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    subprocess.run([sys.executable, "-c", _PRODUCTS, path], env=os.environ | older, check=True)
    lengths = np.linalg.norm(flux, axis=1)
    apart = np.abs(np.load(path) - products(encode([flux]), encode([flux[:20]])))
    assert (apart <= 1e-3 * np.outer(lengths, lengths[:20])).all()


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_nearly_all_neighbours_are_the_exact_ones(healthy, monkeypatch, metric):
    monkeypatch.setattr(neighbours, "MANY", 0)
    monkeypatch.setattr(neighbours, "BLOCK", 150)
    parts = [arm.flux for arm in healthy.arms.values()]
    exact, distances = neighbours.nearest_neighbours(parts, 45, metric=metric, exact=True)
    found, rounded = neighbours.nearest_neighbours(parts, 45, metric=metric)
    assert (found[:, 1:, None] == exact[:, None]).any(axis=2).mean() > 0.99
    assert 0 < np.abs(rounded - distances).max() < 0.005 * distances.mean(axis=1).max()
