"""Users' kernels: compiling, the cache, bindings and grids."""

import struct

import numpy as np
import pytest
from gpu.sources import ADD, DOUBLE, GRID, INCREMENT, SCALE, read, wgsl, write
from numpy.testing import assert_array_equal

from phyz_env._gpu.wgsl.reflect import Module
from phyz_env.compute import (
    Device,
    DeviceMismatchError,
    FeatureError,
    LimitError,
    ShaderError,
    default_device,
)

MAX_GROUPS = "max-compute-workgroups-per-dimension"
F16_ADD = "enable f16;\n" + ADD.replace("f32", "f16")
FILL = "override VALUE: f32 = 1.0;\n" + wgsl([write("x")], "x[i] = VALUE;", "1")


@pytest.fixture(scope="module")
def modest():
    """A device with no features, and bindings of at most 1 MiB."""
    limits = {"max-storage-buffer-binding-size": 1 << 20}
    return Device.from_wgpu(default_device()._wgpu.adapter.request_device_sync(required_limits=limits))


def filled(kernel):
    result = np.zeros(1, "f4")
    kernel(result)
    return result[0]


def test_the_cache_is_keyed_by_source_entry_and_constants(dev):
    second_entry = FILL + "\n@compute @workgroup_size(1) fn second() { x[0] = 9.0; }"
    kernels = [
        dev.kernel(FILL, label="same"),
        dev.kernel(FILL.replace("1.0", "2.0"), label="same"),
        dev.kernel(FILL, constants={"VALUE": 3}, label="same"),
        dev.kernel(second_entry, label="same"),
        dev.kernel(second_entry, "second", label="same"),
        dev.kernel(FILL, label="another"),
        dev.kernel(FILL, constants={"VALUE": 3.0}),
    ]
    stats = dev.pipelines.stats()
    assert (stats.hits, stats.misses, stats.size) == (2, 5, 5)
    dev.pipelines.clear()
    assert dev.pipelines.stats().size == 0
    assert [filled(kernel) for kernel in kernels] == [1, 2, 3, 1, 9, 1, 3]


@pytest.mark.parametrize(
    ("source", "arguments", "error", "message"),
    [
        (DOUBLE.replace("2.0", "two"), {}, ShaderError, r"(?s)'mine', line 6.*two"),
        (DOUBLE, {"entry": "start"}, ShaderError, r"'mine'.*'start'.*\['main'\]"),
        (DOUBLE.replace("group(0)", "group(1)"), {}, ShaderError, r"'mine'.*@group\(0\)"),
        (FILL.replace(" = 1.0", ""), {}, ShaderError, r"(?s)'mine'.*VALUE"),
        (FILL, {"constants": {"VALEU": 1}}, ValueError, "VALUE.*VALEU"),
        (FILL, {"constants": {"VALUE": 1e39}}, ValueError, "VALUE.*finite"),
        (FILL, {"constants": {"VALUE": 10**39}}, ValueError, "VALUE.*finite"),
        (FILL, {"constants": {"VALUE": "1"}}, TypeError, "VALUE.*number"),
        (FILL.encode(), {}, TypeError, "wgsl.*bytes"),
        (DOUBLE.replace("(64)", "(8192)"), {}, LimitError, r"workgroup-size-x: requested 8192, allowed \d+"),
        (DOUBLE.replace("(64)", "(65536)"), {}, LimitError, r"workgroup-size-x: requested 65536"),
        (DOUBLE.replace("(64)", "(128, 128)"), {}, LimitError, "per-workgroup: requested 16384"),
        (
            "var<workgroup> w: array<f32, 262144>;\n" + wgsl([write("x")], "w[i] = x[i]; x[0] = w[1];"),
            {},
            LimitError,
            r"workgroup-storage-size: requested 1048576, allowed \d+",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_bad_kernel_is_refused_and_not_cached(other, source, arguments, error, message):
    with pytest.raises(error, match=message):
        other.kernel(source, label="mine", **arguments)
    assert other.pipelines.stats().size == 0
    assert filled(other.kernel(FILL)) == 1


def test_only_the_workgroup_memory_that_an_entry_uses_counts(other):
    assert filled(other.kernel("var<workgroup> unused: array<f32, 262144>;\n" + FILL)) == 1


def test_declarations_are_read_in_any_spelling(dev):
    source = """
    /* @group(0) @binding(7) var<storage> /* nested */ ghost: array<f32>; */
    // @compute @workgroup_size(1) fn ghost() {}
    alias Pair = vec2<i32>;
    struct Table { count: u32, rows: array<Pair>, }
    const BASE = 1u << 1u;
    @id(7) override SIZE: u32 = 64;
    @binding(BASE + 3) @group(0) var<storage,read_write> table : Table;
    @group(0)
    @binding(BASE) var<storage> offsets: array<i32, 2>;
    @workgroup_size(SIZE * 2u,) @compute
    fn fill(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
        table.count = groups.x;
        if id.x < arrayLength(&table.rows) { table.rows[id.x] = Pair(offsets[0], offsets[1] + i32(id.x)); }
    }"""
    table = dev.zeros(12, "int32")
    dev.kernel(source, "fill", constants={"SIZE": 1})(np.array([7, 10]), table)
    assert table.numpy().tolist() == [3, 0, 7, 10, 7, 11, 7, 12, 7, 13, 7, 14]


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        ("vec3f", 12),
        ("mat3x3f", 48),
        ("mat4x2<f32>", 32),
        ("array<vec3<u32>, 2>", 32),
        ("array<array<f16, 3>, 5>", 30),
        ("Packed", 16),
        ("Spread", 48),
        ("Placed", 64),
    ],
)
def test_sizes_follow_wgsls_layout_rules(kind, size):
    structs = """
    struct Packed { a: vec3f, b: f32 }
    struct Spread { a: f32, b: vec3f, c: vec2u }
    struct Placed { @size(20) a: atomic<u32>, @align(32) b: f32 }
    """
    (binding,) = Module(structs + wgsl([f"var<storage> x: {kind}"], ""), {}).bindings("main")
    assert binding.layout.size == size


def test_host_arrays_are_uploaded_and_updated_in_place(dev):
    x, wide = np.broadcast_to(np.arange(3.0), (2, 3)), np.zeros((2, 6))
    dev.kernel(DOUBLE)(x, wide[:, ::2])
    assert wide.tolist() == [[0, 0, 2, 0, 4, 0]] * 2


def test_each_call_keeps_its_own_uniform(dev):
    source = "struct P { gain: f32, count: u32 }\n"
    source += wgsl(["var<uniform> p: P", write("x")], "if i < p.count { x[i] *= p.gain; }")
    kernel, x = dev.kernel(source), dev.tensor(np.ones(4))
    record = np.array([(3, 3), (5, 2)], [("gain", "f4"), ("count", "u4")])
    words = dev.tensor(np.frombuffer(struct.pack("fI", 7, 1), "u4"))
    for uniform in (struct.pack("fI", 2, 4), record[0], record[1:], words):
        kernel(uniform, x)
    assert x.numpy().tolist() == [210, 30, 6, 2]


def test_a_bad_call_changes_nothing(dev, other):
    double, scale = dev.kernel(DOUBLE, label="double"), dev.kernel(SCALE)
    fixed = dev.kernel(wgsl(["var<storage, read_write> x: array<f32, 8>"], "x[0] = 1.0;"))
    reader = dev.kernel(wgsl([read("x")], "_ = x[0];"))
    host, y, counts = np.ones(4, "f4"), dev.zeros(4), dev.tensor([1, 1, 1], "uint32")
    integers, two, foreign = dev.zeros(3, "int32"), dev.zeros(2, "uint32"), other.zeros(4)
    too_many, live = dev.limits[MAX_GROUPS] + 1, dev.memory.live
    cases = [
        (lambda: double(y), ValueError, r"'double' takes 2 bindings \(x, y\), got 1"),
        (lambda: double(host, integers), TypeError, r"binding 1 \(y\).*f32.*int32"),
        (lambda: double(np.ones(4, "f2"), y), TypeError, r"binding 0 \(x\).*f32.*float16"),
        (lambda: double([1.0], y), TypeError, "binding 0.*list"),
        (lambda: double(y, np.broadcast_to(host, 4)), ValueError, "binding 1.*read-only"),
        (lambda: double(y, y.reshape((2, 2))), ValueError, "binding 1.*writable.*binding 0"),
        (lambda: double(foreign, y), DeviceMismatchError, f"binding 0.*{dev._number}:.*{other._number}:"),
        (lambda: scale(bytes(2), y), ValueError, "binding 0.*4 bytes, got 2"),
        (lambda: scale(bytes(20), y), ValueError, "binding 0.*4 bytes, got 20"),
        (lambda: scale(np.float64(2), y), TypeError, "binding 0.*float64"),
        (lambda: scale(2.0, y), TypeError, "binding 0.*float"),
        (lambda: fixed(y), ValueError, "32 bytes, got 16"),
        (lambda: reader(y), ValueError, "no writable binding"),
        (lambda: double(host, y, n=-1), ValueError, "n must.*-1"),
        (lambda: double(host, y, n=(1, 1, 1, 1)), ValueError, "one to three axes"),
        (lambda: double(host, y, n=1, workgroups=1), ValueError, "got n and workgroups"),
        (lambda: double(host, y, n=1, indirect=counts), ValueError, "got n and indirect"),
        (lambda: double(host, y, n=(1, 2), fold=True), ValueError, "fold"),
        (lambda: double(host, y, indirect=integers), TypeError, "uint32.*int32"),
        (lambda: double(host, y, indirect=two), ValueError, r"three counts.*\(2,\)"),
        (lambda: dev.kernel(GRID)(counts, indirect=counts), ValueError, "writable.*indirect"),
        (lambda: double(host, y, workgroups=too_many), LimitError, f"{MAX_GROUPS}: requested {too_many}"),
    ]
    with dev.track() as receipt:
        for call, error, message in cases:
            with pytest.raises(error, match=message):
                call()
    assert (receipt.stages, receipt.uniforms, dev.memory.peak) == ([], 0, live)


def test_one_tensor_may_be_read_twice(dev):
    x, z = dev.tensor([4.0]), dev.empty(1)
    dev.kernel(ADD)(x, x, z, wait=True)
    assert z.numpy().item() == 8


def test_a_binding_over_the_limit(modest):
    with pytest.raises(LimitError, match="binding-size: requested 1048580, allowed 1048576"):
        modest.kernel(INCREMENT)(modest.empty((1 << 18) + 1))


def test_grids(dev):
    kernel, out = dev.kernel(GRID), dev.zeros(9, "uint32")
    for launch, groups in [
        ({}, [3, 1, 1]),
        ({"n": 4}, [1, 1, 1]),
        ({"n": (5, 5, 5)}, [2, 3, 5]),
        ({"workgroups": (2, 7)}, [2, 7, 1]),
        ({"indirect": dev.tensor([4, 3, 2], "uint32")}, [4, 3, 2]),
    ]:
        kernel(out, **launch)
        assert out.numpy()[:3].tolist() == groups


def test_an_empty_grid_makes_no_dispatch(dev):
    kernel, x, nothing = dev.kernel(INCREMENT), dev.zeros(1), dev.empty((0, 3))
    with dev.track() as receipt:
        kernel(nothing)
        kernel(x, n=0)
        kernel(x, workgroups=(1, 0))
    assert (receipt.dispatches, receipt.submits) == (0, 0)
    kernel(x, indirect=dev.zeros(3, "uint32"))
    assert x.numpy().item() == 0


def test_a_folded_grid_reaches_every_element_once(other):
    body = "let at = id.x + id.y * groups.x * 256u; if at < arrayLength(&x) { x[at] += at; }"
    x = other.zeros(16_776_961, "uint32")
    other.limits[MAX_GROUPS] = 65_535
    kernel = other.kernel(wgsl([write("x", "u32")], body, "256"))
    with pytest.raises(LimitError, match="requested 65536, allowed 65535"):
        kernel(x)
    kernel(x, fold=True)
    assert np.array_equal(x.numpy(), np.arange(16_776_961, dtype="u4"))


def test_bytes_are_read_as_words_with_zero_padding(dev):
    dev.tensor(np.full(8, 255, "u1")).release()
    words, data = dev.tensor([9, 9], "uint32"), dev.tensor([1, 2, 3, 4, 5], "uint8")
    dev.kernel(wgsl([read("x", "u32"), write("y", "u32")], "y[i] = x[i];", "1"))(data, words)
    assert words.numpy().tolist() == [0x04030201, 5]


def test_f16_sums(dev):
    kernel, ramp, sums = dev.kernel(F16_ADD), np.arange(16, dtype="f2"), dev.empty(16, "float16")
    kernel(ramp, ramp[::-1], sums)
    assert sums.numpy().tolist() == [15] * 16
    x, y = np.random.default_rng(0).normal(0, 10, (2, 1001)).astype("f2")
    sums = dev.empty(1001, "float16")
    kernel(x, y, sums)
    assert (abs(sums.numpy().astype("f8") - (x + y)) <= np.spacing(abs(x + y))).all()


def test_an_odd_f16_length_shows_one_padding_element(dev):
    source = "enable f16;\n" + wgsl([write("x", "f16")], "x[0] = f16(arrayLength(&x));")
    x = dev.zeros(5, "float16")
    dev.kernel(source)(x, n=1)
    assert x.numpy().tolist() == [6, 0, 0, 0, 0]


def test_without_the_feature_f16_is_stored_but_not_computed(modest):
    data = np.array([0.1, 2, 3], "f2")
    assert not modest.has_f16
    assert_array_equal(modest.tensor(data).numpy(), data, strict=True)
    with pytest.raises(FeatureError, match="shader-f16") as caught:
        modest.kernel(F16_ADD)
    assert modest.info.name in str(caught.value)
