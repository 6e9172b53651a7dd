"""The hash table against a dict."""

import numpy as np
import pytest

from metaid.core.hashing import ABSENT, KeyIndex, distinct, empty_slots, find_slot

EXTREMES = [0, -1, 1, -(2**63), 2**63 - 1]


def key_pool(rng):
    """Random keys, extreme ones, and ones that differ in their high bits only."""
    return np.concatenate([rng.integers(-(2**63), 2**63 - 1, 1000), EXTREMES, np.arange(1000) << 50])


@pytest.mark.parametrize("size", [0, 1, 2, 63, 64, 3000])
def test_an_index_finds_what_a_dict_finds(size):
    rng = np.random.default_rng(size)
    pool = key_pool(rng)
    keys = rng.choice(pool, size)
    places = {key: place for place, key in enumerate(keys.tolist())}
    assert KeyIndex(keys).find(pool).tolist() == [places.get(key, ABSENT) for key in pool.tolist()]


def test_one_table_serves_runs_of_keys_without_clearing():
    rng = np.random.default_rng(0)
    pool = rng.choice(key_pool(rng), 40)
    slots, keys, count = empty_slots(15), np.empty(50 * 15, np.int64), 0
    for _ in range(50):
        first, places = count, {}
        for key in rng.choice(pool, 15).tolist():
            slot = find_slot(slots, keys, key, first)
            assert (slots[slot] >= first) == (key in places)
            if key not in places:
                slots[slot] = places[key] = count
                keys[count] = key
                count += 1
            assert slots[slot] == places[key]


def test_distinct_keys_rebuild_the_array():
    rng = np.random.default_rng(0)
    keys = rng.choice(key_pool(rng), 3000)
    places, numbers = distinct(keys)
    assert sorted(keys[places].tolist()) == sorted(set(keys.tolist()))
    assert np.array_equal(keys[places][numbers], keys)
