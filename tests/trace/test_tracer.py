"""The same Python, run on floats and as printed WGSL on the adapter, must give the same numbers."""

import operator

import numpy as np
import pytest

from phyz_env._assets import shader
from phyz_env._trace import ops
from phyz_env._trace.graph import U32, Trace, anchored
from phyz_env._trace.ops import where
from phyz_env._trace.storage import PRIVATE_WORDS
from phyz_env._trace.variables import Place, Table, Variables, lookup, loop, variable, when
from phyz_env._trace.wgsl import print_trace
from phyz_env.compute import default_device

HARNESS = """
struct Settings { zero: u32 }
@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(1) var<storage, read> table: array<u32>;
@group(0) @binding(2) var<storage, read> inputs: array<f32>;
@group(0) @binding(3) var<storage, read_write> outputs: array<f32>;
@group(0) @binding(4) var<storage, read_write> scratch: array<u32>;
var<private> row: u32;

fn table_word(i: u32) -> u32 { return table[i]; }
fn in_scratch(word: u32) -> u32 { return word * ROWS + row; }

@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3u) {
    row = id.x + settings.zero * table[0] * scratch[0];
    if row < ROWS { CALLS }
}
"""

INPUTS = np.random.default_rng(0).uniform(-2, 2, (32, 3)).astype(np.float32)


def record(*stages, width=3):
    """The first stage takes a row of the inputs, and each later one what the last gave."""
    trace, values = Trace(), []

    def run(stage):
        first = stage is stages[0]
        given = [Place(f"inputs[row * {width}u + {{}}]").load(k) for k in range(width)] if first else values
        values[:] = stage(*given)
        if stage is stages[-1]:
            for k, value in enumerate(values):
                Place(f"outputs[row * {len(values)}u + {{}}]").store(value, k)

    with trace.recording():
        for k, stage in enumerate(stages):
            trace.stage(lambda stage=stage: run(stage), f"stage{k}")
    return trace, len(values)


def text_of(*stages):
    return print_trace(record(*stages)[0]).text


def on_adapter(*stages, inputs=INPUTS):
    trace, count = record(*stages, width=inputs.shape[1])
    printed, device = print_trace(trace), default_device()
    calls = " ".join(f"{stage.name}();" for stage in trace.stages)
    source = HARNESS.replace("ROWS", f"{len(inputs)}u").replace("CALLS", calls) + shader("env/numeric") + printed.text
    outputs = device.tensor(np.full((len(inputs), count), np.nan, np.float32))
    scratch = device.zeros(1 + printed.scratch_words * len(inputs), np.uint32)
    table = device.tensor(np.array([*trace.table, 0], np.uint32))
    device.kernel(source)(np.uint32(0), table, device.tensor(inputs), outputs, scratch, workgroups=len(inputs))
    return outputs.numpy()


def on_floats(*stages, inputs=INPUTS):
    rows = inputs.tolist()
    for stage in stages:
        rows = [list(stage(*row)) for row in rows]
    return np.array(rows, float)


def assert_agree(*stages):
    np.testing.assert_allclose(on_adapter(*stages), on_floats(*stages), rtol=2e-5, atol=2e-5)


def counted(x, y, z):
    """A count from 0 to 7 that differs between rows."""
    bits = [where(value > 0, np.uint32(1 << k), np.uint32(0)) for k, value in enumerate((x, y, z))]
    return bits[0] | bits[1] | bits[2]


OPERATIONS = [
    operator.add,
    operator.sub,
    operator.sub,
    operator.mul,
    ops.minimum,
    ops.maximum,
    anchored,
    lambda a, b: -a,
    lambda a, b: abs(a),
    lambda a, b: a / (abs(b) + 1.5),
    lambda a, b: a / -4,
    lambda a, b: ops.sqrt(a * a + 1.0) - ops.inverse_sqrt(b * b + 0.5),
    lambda a, b: ops.power(abs(a) + 0.5, ops.clip(b, -1.0, 1.5)),
    lambda a, b: ops.sin(a) * ops.cos(b),
    lambda a, b: where(a < b, a, b * 2 - a),
    lambda a, b: where(a >= b, b - a, 0.0),
]


@pytest.mark.parametrize("seed", range(10))
def test_random_expressions_with_foldable_constants(seed):
    """Few of the values are outputs, so most are printed inline, where precedence and signs matter."""

    def stage(number):
        def run(*given):
            rng, values = np.random.default_rng([seed, number]), list(given)
            for _ in range(150):
                pool = [*values[-6:], *given[:3], 0.0, 1.0, -1.0, -0.75, 2]
                a, b = (pool[k] for k in rng.integers(len(pool), size=2))
                value = OPERATIONS[rng.integers(len(OPERATIONS))](a, b)
                values.append(ops.clip(value, -3.0, 3.0) if rng.random() < 0.2 else value)
            return [*given[:3], *values[3::6]]

        return run

    assert_agree(stage(0), stage(1))


def test_logic():
    def stage(x, y, z):
        a, b, c = (where(value > 0, np.True_, np.False_) for value in (x, y, z))
        conditions = [(a & b) | c, a & (b | c), ~(a & b), ~a & b, a & True, a & False, a | True, False | a]
        conditions += [ops.all_of([a, b, c]), ops.any_of([a, b, c]), ops.equal(ops.maximum(x, y), x), 0.5 <= x]  # noqa: SIM300
        return [where(condition, y, z) for condition in conditions]

    assert_agree(stage)


def test_equal_constants_of_different_kinds_are_not_shared():
    def stage(x, y, z):
        positive = x > 0
        return [where(positive, 1.0, 0.0) * y, *when(positive, lambda: [z], [y])]

    assert_agree(stage)


def test_loops_carry_swap_nest_and_stop_early():
    def stage(x, y, z):
        count = counted(x, y, z)
        swapped = loop(0, count, lambda _, values: [values[1], values[0] + values[1], values[2]], [x, y, z])
        nested = loop(1, count, lambda i, outer: loop(0, i, lambda _, inner: inner * 0.5 + outer * y, outer), [1.0])
        halved = loop(0, 50, lambda _, values: values * 0.5, [x], until=lambda values: abs(values[0]) < 0.1)
        return [*swapped, *nested, *halved]

    assert_agree(stage)


def test_a_value_made_in_a_loop_is_made_again_after_it():
    assert_agree(lambda x, y, z: [*when(x > 0, lambda: [y * z], [0.0]), y * z])


def test_a_load_keeps_its_value_past_a_later_store():
    def stage(x, y, z):
        memory = Variables("memory", 2)
        memory.set([x, y])
        before = memory.get() * z
        memory.set(memory.get()[::-1])
        return [*before, *memory.get()]

    assert_agree(stage)


@pytest.mark.parametrize("length", [8, PRIVATE_WORDS + 1], ids=["private", "scratch"])
def test_tables_are_indexed_at_run_time(length):
    def stage(x, y, z):
        table, order = Table("rows", length, 3), variable("order", U32, length)
        for k in range(8):
            table[k] = [x * k - y, 7.0, float(k)]
            order.store(np.uint32(k * 3 % 8), k)
        return table[order.load(counted(x, y, z))]

    assert_agree(stage)
    assert (print_trace(record(stage)[0]).scratch_words > 0) == (length > PRIVATE_WORDS)
    assert "rows_1" not in text_of(stage)  # the constant column


def test_a_column_read_as_a_constant_cannot_change():
    def stage(x, y, z):
        table = Table("rows", 2, 1)
        table[0] = [1.0]
        table[1] = table[0] + x

    with pytest.raises(RuntimeError, match="read as a constant"):
        record(stage)


@pytest.mark.parametrize("first", [0, 100])
def test_lookups(first):
    def stage(x, y, z):
        index = counted(x, y, z) + first
        columns = [[2.5] * 8, [1.0] * 3 + [-2.0] * 5, [k * k / 3 for k in range(8)], [x, y, z, 0.0, x, 1.0, y, y]]
        shuffled = lookup([np.uint32(k * 5 % 8) for k in range(8)], index, first)
        return [*(lookup(column, index, first) for column in columns), lookup(columns[2], shuffled)]

    assert_agree(stage)


def test_literals_keep_every_bit_and_saturate():
    numbers = [0.1, 1 / 3, -16777215.0, 1e-30, 3e38, 1e16, np.pi]
    values = on_adapter(lambda *_: [*numbers, np.inf, -1e300, 1e-50])[0]
    np.testing.assert_array_equal(values, np.float32([*numbers, 3.4e38, -3.4e38, 0.0]))


def test_anchored_differences_and_sines_keep_their_precision_far_out():
    inputs = (INPUTS * [1e4, 1e-3, 1e-3]).astype(np.float32)

    def stage(base, a, b):
        return [anchored(base, a) - anchored(base, b), *ops.sin_cos(anchored(base, a)), *ops.sin_cos(a * 8192)]

    errors = abs(on_adapter(stage, inputs=inputs) - on_floats(stage, inputs=inputs)).max(axis=0)
    assert errors[0] < 1e-9
    assert errors[1:].max() < 3e-7


def test_magnitude_bits_rank_nan_above_all():
    inputs = np.float32([[1, -5], [np.nan, 2], [3, -np.inf], [-2e10, 0], [9e9, -9e9]])

    def stage(*row):
        return [where(ops.magnitude_bits(row) > ops.to_bits(1e10), 1.0, 0.0)]

    assert on_adapter(stage, inputs=inputs)[:, 0].tolist() == [0, 1, 1, 1, 0]


def test_zeros_ones_and_signs_fold_away():
    def padded(x, y, z):
        negated = -x
        return [(x * 1 + 0.0 - z * 0 + 0 / z) / 1, negated * -y, y * -1.0 + y, where(x > 0, z, z), where(True, y, z)]

    assert text_of(padded) == text_of(lambda x, y, z: [x, x * y, 0.0, z, y])


def test_equal_expressions_are_computed_once():
    assert text_of(lambda x, y, z: [ops.sqrt(x * y + z), ops.sqrt(z + y * x) * 2]).count("sqrt") == 1


def test_unused_values_stores_and_loops_are_dropped():
    def wasteful(x, y, z):
        Variables("unread", 1).set([ops.sqrt(x)])
        loop(0, 5, lambda _, values: values * y, [z])
        return [x + y]

    assert text_of(wasteful) == text_of(lambda x, y, z: [x + y])


@pytest.mark.parametrize("misuse", [lambda x, y, z: [x if x > 0 else y], lambda x, y, z: [max(x, y)]])
def test_branching_on_a_traced_value_points_to_where(misuse):
    with pytest.raises(TypeError, match="use where"):
        record(misuse)


def test_a_traced_value_is_useless_after_its_trace():
    kept = []
    record(lambda *row: kept.extend(row) or row)
    with pytest.raises(RuntimeError, match="after its trace ended"):
        kept[0] + kept[1]
