"""Receipts of blocks and of tensors."""

import threading

import numpy as np
import pytest
from gpu.sources import ADD, DOUBLE, INCREMENT, SCALE

from phyz_env._gpu.receipt import Receipt
from phyz_env.compute import ResidencyError


def test_a_block_counts_payload_bytes_and_uniforms_apart(dev):
    scale = dev.kernel(SCALE, label="scale")
    with dev.track() as receipt:
        odd, x = dev.tensor(np.ones(5, "u1")), dev.tensor(np.ones(10))
        scale(np.float32(2), x)
        odd.copy().numpy()
    x.numpy()
    stages = ["upload", "upload", "scale", "copy", "download"]
    assert receipt == Receipt(45, 5, on_device=45, uniforms=4, submits=3, dispatches=1, stages=stages)


def test_blocks_nest_and_see_only_their_thread(dev):
    with dev.track() as outer:
        dev.tensor([1.0])
        with dev.track() as inner:
            dev.tensor([1.0, 2.0])
            thread = threading.Thread(target=dev.tensor, args=(np.ones(100),))
            thread.start()
            thread.join()
    assert (outer.uploaded, inner.uploaded) == (12, 8)


def test_assert_resident(dev):
    with dev.track() as receipt:
        x = dev.tensor(np.ones(10))
        dev.kernel(SCALE, label="scale")(np.float32(2), x)
        receipt.assert_resident(uploaded=40)
        for expected in (0, 41):
            with pytest.raises(ResidencyError, match=rf"40 bytes were uploaded \(expected {expected}\).*upload"):
                receipt.assert_resident(uploaded=expected)
        x.numpy()
    with pytest.raises(ResidencyError, match=r"40 downloaded.*: download \(stage 2, after scale\)"):
        receipt.assert_resident(uploaded=40)


def test_a_tensor_counts_each_ancestor_once_and_only_its_own_reads(dev):
    double, add = dev.kernel(DOUBLE, label="double"), dev.kernel(ADD, label="add")
    x, left, right, total = dev.tensor(np.ones(10)), dev.empty(10), dev.empty(10), dev.empty(10)
    double(x, left)
    double(x, right)
    left.numpy()
    add(left, right, total)
    x.write(np.zeros(10))
    total.numpy()
    stages = ["upload", "double", "double", "add", "download"]
    assert total.receipt == Receipt(40, 40, on_device=120, submits=4, dispatches=3, stages=stages)
    assert right.receipt.stages == ["upload", "double"]


def test_a_tensor_keeps_the_last_256_stage_names_and_all_counts(other):
    x = other.tensor([0.0])
    for i in range(600):
        other.kernel(INCREMENT, label=str(i))(x)
    assert x.receipt.stages == [str(i) for i in range(344, 600)]
    assert (x.receipt.uploaded, x.receipt.dispatches) == (4, 600)


def test_receipts_match_the_sets_of_ancestors_in_a_random_program(other):
    rng, add = np.random.default_rng(0), other.kernel(ADD)
    tensors = [other.tensor([0.0]) for _ in range(8)]
    ancestors = [{("upload", -i)} for i in range(1, 9)]
    for step in range(1500):
        a, b, target = rng.permutation(8)[:3]
        action = rng.choice(["upload", "new", "overwrite"], p=[0.25, 0.15, 0.6])
        if action == "upload":
            tensors[target], ancestors[target] = other.tensor([0.0]), {("upload", step)}
            continue
        if action == "new":
            tensors[target], ancestors[target] = other.empty(1), set()
        add(tensors[a], tensors[b], tensors[target])
        ancestors[target] |= ancestors[a] | ancestors[b] | {("add", step)}
        kinds, receipt = [kind for kind, _ in ancestors[target]], tensors[target].receipt
        assert (receipt.uploaded, receipt.dispatches) == (4 * kinds.count("upload"), kinds.count("add"))
    assert max(map(len, ancestors)) > 500
    assert max(len(tensor._storage.history.marks) for tensor in tensors) < 150
