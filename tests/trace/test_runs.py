"""Long vectors that are stored by loops hold what single stores would have put there."""

import numpy as np
import pytest

from phyz_env._trace.graph import U32, Trace
from phyz_env._trace.ops import from_bits
from phyz_env._trace.runs import largest_bits, store_all, store_gathered
from phyz_env._trace.variables import Place
from phyz_env._trace.wgsl import print_trace
from phyz_env.compute import default_device

HARNESS = """
@group(0) @binding(0) var<storage, read_write> source: array<f32>;
@group(0) @binding(1) var<storage, read_write> copy: array<f32>;
@group(0) @binding(2) var<storage, read> table: array<u32>;
fn table_word(i: u32) -> u32 { return table[i]; }
@compute @workgroup_size(1) fn main() { stores(); }
"""
SOURCE, COPY = Place("source[{}]"), Place("copy[{}]")
RAMP = [k / 4 for k in range(100)]


@pytest.mark.parametrize(("overwritten", "loops"), [(False, 4), (True, 1)])
def test_copies_and_constants(overwritten, loops):
    def stores():
        given = [SOURCE.load(k) for k in range(300)]
        if overwritten:
            SOURCE.store(-1.0, 50)
        COPY.store(from_bits(largest_bits([given[299] * 0.5, *given[:280]])), 0)
        store_all(COPY, [*given[200:], given[3] * 2, *RAMP, *given[:100], *given[110:120]], 5)

    trace = Trace()
    with trace.recording():
        trace.stage(stores)
    text, source, copy = print_trace(trace).text, np.arange(300, dtype=np.float32), np.zeros(316, np.float32)
    expected = [279, 0, 0, 0, 0, *source[200:], 6, *RAMP, *source[:100], *source[110:120]]
    default_device().kernel(HARNESS + text)(source, copy, np.uint32(trace.table), workgroups=1)
    np.testing.assert_array_equal(copy, expected)
    assert text.count("for (") == loops


def test_computed_values_are_gathered():
    def stores():
        given = [SOURCE.load(k) for k in range(200)]
        store_gathered(Place("copy[{}]", U32), [given[3] * 2, *given[:100], *(x + 1 for x in given[100:]), 7.0])

    trace = Trace()
    with trace.recording():
        trace.stage(stores)
    text, source, copy = print_trace(trace).text, np.arange(200, dtype=np.float32), np.zeros(202, np.uint32)
    harness = HARNESS.replace("copy: array<f32>", "copy: array<u32>")
    default_device().kernel(harness + text)(source, copy, np.uint32([0]), workgroups=1)
    np.testing.assert_array_equal(copy.view(np.float32), [6, *source[:100], *source[100:] + 1, 7])
    assert text.count("copy[") == 3
