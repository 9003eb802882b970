"""What must hold of every kernel that the package makes: it fits WebGPU's default limits, and its loops end."""

import re

import numpy as np
import pytest

import phyz_env
from phyz_env._gpu.wgsl.reflect import strip_comments
from scripts import translate

UP_THE_TREE = "each pass goes to a parent, whose index comes from the model's tables"

# The loops that do more than count to a bound which they leave alone, by their heads, and why each ends.
REVIEWED = {
    "loop": "collide.wgsl: each pass uses up a word, a bit or one of a pair's contacts",
    "while bits == 0u && word + 1u < CANDIDATE_WORDS": "each pass adds 1 to word",
    "while !on_terrain || next_prism(second, margin, shares)": "one pass, or one for each prism of a clamped range",
    "while !built && next_number < 2u * size.x * size.y": "each pass moves on to a later prism of that range",
    "for (; at < gathered_count; at++)": "it counts, with a counter that outlives it",
    "while node != 0u": "the host lays out the tree so that both links of a node lead onwards",
    "while made < wanted": "each pass adds 1 to made",
    "while low < high": "a bisection of integers, whichever way the comparison goes",
    "for (var word = lane; word * 32u < count; word += TILE * TILE)": "it counts, with a scaled counter",
    "for (var column = first + lane; column < end; column += shape.lanes)": "the host sets at least one lane",
    "for (var above = index_in(link_parent(k)); above >= 0; above = index_in(link_parent(u32(above))))": UP_THE_TREE,
    "for (var above = i32(k) - 1; above >= 0; above = i32(carrying_link(u32(above))))": UP_THE_TREE,
    "while above >= 0": UP_THE_TREE,
    "while i > stop": UP_THE_TREE,
    "while j > stop": UP_THE_TREE,
    "while i > index_in(other.w)": UP_THE_TREE,
    "while j > index_in(other.w)": UP_THE_TREE,
    "while EPSILON > 1e-10 && link >= 0": UP_THE_TREE,
    "for (var early = 0u; early <= u32(HAS_MOVING_PAIRS); early++)": "it counts to a bool",
    "for (var steps = 0u; steps < GJK_STEPS && !overlapping;)": "every pass counts, but for one that tries a guess",
    "for (var side = Real(-1.0); side < 2.0 && grip.way[b] == 0.0; side += 2.0)": "side is -1 and then 1",
    "for (var k = u32(!last); k <= u32(sensed); k++)": "it counts to a bool",
    "for (var round = 0u; any_lane(round < posts); round++)": "it counts to the largest of the lanes' integers",
    "for (var steps = 1u; ; steps++)": "team/solver.wgsl: it is solved after MAX_NEWTON_STEPS at the latest",
    "while first < PAIRS": "each pass moves on or halves the window, and a window of one pair always fits",
}

# Only integers have `++`, `--` and `&=`, or take a step that ends in u. No float may be converted into the bound.
COUNTING = re.compile(
    r"for \((?:var )?(?P<i>\w+) \*?= [^;]*; (?:[^;]*? && )?(?P=i) (?:"
    r"<=? (?P<bound>(?:(?![iu]32\()[^;])*?)(?: && [^;]*)?; "
    r"(?P=i)(?:\+\+| \+= (?:[1-9]\d*u|(?:(?:[1-9]u|[A-Z]+) \* )?[A-Z]+))"
    r"|> 0u; (?P=i)(?:--| /= [2-9]u)"
    r"|!= 0u(?: && [^;]*)?; (?P=i) &= (?P=i) - 1u"
    r")\)"
)


@pytest.fixture(scope="module")
def sources():
    return translate.collect(["Hopper-v5", "Pusher-v5"])


def loops(text):
    """The head and the body of each."""
    text = strip_comments(text)
    for head in re.finditer(r"\b(?:for|while|loop)\b[^{]*", text):
        depth = 0
        for brace in re.compile("[{}]").finditer(text, head.end()):
            if not (depth := depth + (1 if brace[0] == "{" else -1)):
                yield " ".join(head[0].split()), text[head.end() : brace.end()]
                break


def counts(head, body):
    """Whether an integer counts to a bound, and the body changes neither. No NaN can prolong such a loop."""
    outermost = head[5:-1]
    while re.search(r"\([^()]*\)", outermost):
        outermost = re.sub(r"\([^()]*\)", "", outermost)
    if not (match := COUNTING.fullmatch(head)) or "||" in outermost:
        return False
    names = "|".join([match["i"], *re.findall(r"(?<![.\w])[a-z]\w*", match["bound"] or "")])
    return not re.search(
        rf"(?<![.\w])(?<!var )(?<!let )({names})(\.\w+)* *([-+*/|&]?=(?!=)|\+\+|--)|&({names})\b", body
    )


def test_every_shader_is_in_some_kernel(sources):
    assert translate.unused_shaders(sources) == []
    assert len(translate.unused_shaders(sources[:1])) > 10


def test_every_kernel_keeps_within_the_default_limits(sources):
    assert {source.name: excess for source in sources if (excess := translate.excesses(source))} == {}


def test_a_kernel_beyond_the_limits_is_found():
    buffers = "".join(f"@group(0) @binding({k}) var<storage> b{k}: u32;" for k in range(9))
    text = f"""{buffers} var<workgroup> shared_words: array<u32, 5000>; var<private> own: array<vec4f, 1024>;
        @compute @workgroup_size(512) fn main() {{ shared_words[0] = b0; }}"""
    found = " ".join(translate.excesses(translate.Source("large", text, "main", {})))
    for excess in ("stage of 9", "size-x of 512", "storage-size of 20000", "16384 bytes of private"):
        assert excess in found


def test_every_loop_counts_to_a_bound_or_was_reviewed(sources):
    found = {loop for text in {source.text for source in sources} for loop in loops(text)}
    others = [head for head, body in found if not counts(head, body)]
    repeats = [*["while low < high"] * 2, "for (var early = 0u; early <= u32(HAS_MOVING_PAIRS); early++)"]
    assert sorted(others) == sorted([*REVIEWED, *repeats])


@pytest.mark.parametrize(
    "text",
    [
        "while error > 1e-6 { error = refine(); }",
        "loop { if done() { break; } }",
        "for (var t = 0.0; t < far; t += stride) { }",
        "for (var k = 0u; k < u32(length); k++) { }",
        "for (var k = 0u; k < 8u || !found; k++) { }",
        "for (var k = 0u; k < 8u; k++) { if again { k = 0u; } }",
        "for (var k = 0u; k < count; k++) { count += 1u; }",
    ],
)
def test_a_loop_that_might_not_end_is_found(text):
    assert [counts(*loop) for loop in loops(text)] == [False]


@pytest.mark.parametrize("task", ["Hopper-v5", "Reacher-v5"])
def test_a_step_ends_whatever_the_buffers_hold(task):
    """Tensors are not checked, so NaN can reach the state and the actions this way."""
    envs, rng = phyz_env.make_vec(task, 256, autoreset_mode="SameStep"), np.random.default_rng(0)
    envs.reset(seed=0)
    state, spoiled = envs.world_state, np.zeros(256, bool)
    for tensor in (state.q, state.v, state.ctrl):
        chosen = rng.random(tensor.shape) < 0.1
        values = np.where(chosen, rng.choice([np.nan, np.inf, -np.inf], tensor.shape), tensor.numpy())
        tensor.write(values.astype(np.float32))
        spoiled |= chosen.any(axis=1)
    resident = envs.step_resident()
    envs.gpu.synchronize(120)
    assert resident.info["diverged"].numpy().astype(bool).tolist() == spoiled.tolist()
    assert np.isfinite(resident.observations.numpy()).all()
