"""Which constants of a model the parties see, and that those they do not see still give right results."""

import numpy as np
import onnx
import onnxruntime
import pytest

import mpctensor as mt
from mpctensor.cli.infer import infer
from mpctensor.client.draft import Draft
from mpctensor.graph.node import in_order
from mpctensor.onnx.steps import OPERATORS, operator
from mpctensor.owners.recording import Recording
from tests.checks import assert_right
from tests.models import build, normal

F = np.float32
X = normal(4, 8)
X[0], X[1, :2] = 0, (0.372, 65)
ADJACENT = np.array([[1, 0, 1, 0], [0, 1, 1, 1], [1, 0, 1, 0], [0, 0, 1, 1]], bool)
SCORES = "t = Transpose(x) s = MatMul(x, t)"
HEADS = """n = Shape<end=1>(x) h = Concat<axis=0>(n, heads) q = Reshape(x, h) k = Transpose<perm=[0, 2, 1]>(q)
    s = MatMul(q, k) m = Mul(s, c) y = Softmax(m)"""
LAYER_NORM = """m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) p = Pow(d, two) v = ReduceMean<axes=[-1]>(p)
    e = Add(v, c) r = Sqrt(e) y = Div(d, r)"""


def model_of(body, opset=17, **constants):
    model = build(f"(float[n, 8] x) => (float y) {{ {body} }}", opset, **constants)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    return model


def reference(model, x=X):
    onnxruntime.set_default_logger_severity(3)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


def checked(model, x=X, **options):
    loaded = mt.load_onnx(model, **options)
    assert_right(loaded.run({"x": x})["y"].reveal(), reference(model, x), steps=2)
    return loaded


def seen(loaded):
    return {line.split()[1]: line.split()[-1] for line in loaded.summary().splitlines()[2:]}


def program(loaded):
    """The bytes that a party gets, but for the shares."""
    with Recording(None):
        outputs = loaded.run({"x": X}).values()
        nodes = [node for y in outputs for node in (y.node, y.node.invalid) if node is not None]
        draft = Draft(in_order(nodes))
        return draft.program + draft.public_bytes()


CUT = "g = Greater(x, c) y = Cast<to=1>(g)"
NORMALISED = "l = ReduceL2<axes=[1]>(x) f = Clip(l, c) s = Shape(x) e = Expand(f, s) y = Div(x, e)"


@pytest.mark.parametrize(
    ("body", "value", "size"),
    [
        (CUT, 0.372, 1),
        (CUT, 1e-12, 1),
        (CUT, 3e7, 1),
        ("d = Sub(x, c) y = Sign(d)", 0.372, 1),
        ("y = Mul(x, c)", 1e-5, 1e4),
        ("y = Mul(x, c)", 1 / 300, 1e4),
        ("y = Mul(x, c)", 131072.5, 1),
        ("y = Add(x, c)", 3e7, 1),
        ("y = Add(x, c)", 1e9, 1),
        ("y = Div(x, c)", 3e7, 1e4),
        ("y = Div(x, c)", 1e-5, 1),
        ("d = Sub(x, c) y = Div(d, c)", 1e9, 1e4),
        ("m = Mul(x, c) r = Relu(m) y = Div(r, c)", 1e-9, 1),
        ("m = Mul(x, c) t = Transpose(x) p = MatMul(m, t) y = Div(p, c)", 1e-7, 1),
        ("y = Pow(x, c)", 4, 0.25),
        ("o = Exp(x) e = Add(o, two) p = Pow(e, c) y = Log(p)", -12, 0),
        ("y = Pow(c, x)", 10, 1 / 16),
        ("y = Min(x, c)", 1e30, 1),
        ("y = Mod<fmod=1>(x, c)", 0.75, 1),
        ("a = Abs(x) e = Add(a, c) y = Log(e)", 1e-12, 0),
        ("k = CastLike(c, x) f = Max(x, k) y = Log(f)", 1e-20, 0),
        (NORMALISED, 1e-12, 1),
        (LAYER_NORM, 0.372, 1),
        (f"{SCORES} m = Mul(s, c) y = Softmax(m)", 0.1, 1),
        (f"{SCORES} m = Div(s, c) y = Softmax(m)", 20, 1),
        (f"{SCORES} m = Mul(s, c) y = Softmax(m)", -1e4, 0),
        ("y = Mul(x, c)", 8**-0.5, 1),
    ],
)
def test_a_tuned_scalar_is_secret_and_keeps_its_digits(secure, body, value, size):
    loaded = checked(model_of(body, c=F(value), two=F(2)), X * F(size))
    assert seen(loaded)["c"] == "secret"
    assert program(loaded) == program(mt.load_onnx(model_of(body, c=F(0.4321), two=F(2))))


def test_a_small_factor_gives_results_with_all_their_digits(secure):
    model, x = model_of("y = Mul(x, c)", c=F(1e-9)), np.rint(X * 9)
    np.testing.assert_allclose(mt.load_onnx(model).run({"x": x})["y"].reveal(), reference(model, x), 1e-6, 1e-16)


def test_layers_after_a_secret_scalar_cost_no_more(secure):
    body = "m = Mul(x, c) h = MatMul(m, w) r = Relu(h) p = MatMul(r, w) a = Relu(p) y = MatMul(a, w)"
    model, costs = model_of(body, c=F(0.372), w=normal(8, 8) / 4), []
    for public in (["c"], []):
        with mt.profile() as profile:
            checked(model, normal(64, 8), public=public)
        costs.append(sum(profile.ops[name].bytes for name in ("MatMul p", "Relu a", "MatMul y")))
    assert costs[1] <= 1.1 * costs[0]


@pytest.mark.parametrize("value", [np.float16(17), np.float64(F(2**0.5)), np.int64(65), np.int32(2), np.array([1])])
def test_other_types_of_cut_off(secure, value):
    to = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    model = model_of(f"k = Cast<to={to}>(x) g = GreaterOrEqual(k, c) y = Cast<to=1>(g)", c=value)
    assert seen(checked(model))["c"] == "secret"


IMAGE = "u = Unsqueeze(x, outer)"
BRANCHES = """g = ReduceMax<keepdims=0>(x) b = Cast<to=9>(g) y = If(b) <
    then_branch = t () => (float[n, 8] p) {{ k = Constant<value_float={}>() p = Mul(x, k) }},
    else_branch = e () => (float[n, 8] q) {{ q = LeakyRelu<alpha={}>(x) }}>"""
ATTRIBUTES = [
    ("y = ai.onnx.ml.Binarizer<threshold={}>(x)", 17, "y.threshold"),
    ("y = LeakyRelu<alpha={}>(x)", 17, "y.alpha"),
    ("y = Elu<alpha={}>(x)", 17, "y.alpha"),
    ("y = Celu<alpha={}>(x)", 17, "y.alpha"),
    ("y = Selu<alpha={}, gamma={}>(x)", 17, "y.gamma"),
    ("y = HardSigmoid<alpha={}, beta={}>(x)", 17, "y.beta"),
    ("y = Gemm<alpha={}, beta={}, transB=1>(x, w, bias)", 17, "y.beta"),
    ("y = Clip<min=-{}, max={}>(x)", 10, "y.min"),
    ("y = Pad<pads=[0, 1, 0, 1], value={}>(x)", 10, "y.value"),
    ("s = Shape(x) k = ConstantOfShape<value=float[1] {{{}}}>(s) y = Mul(x, k)", 17, "k.value"),
    (f"{IMAGE} y = LRN<size=3, alpha={{}}, beta={{}}, bias={{}}>(u)", 17, "y.bias"),
    ("u = Unsqueeze(x, first) y = RNN<hidden_size=3, clip={}>(u, w3, r3)", 17, "y.clip"),
    ("y = ThresholdedRelu<alpha={}>(x)", 18, "y.alpha"),
    ("y = Shrink<lambd={}, bias={}>(x)", 18, "y.lambd"),
    ("y = Swish<alpha={}>(x)", 24, "y.alpha"),
    (f"{IMAGE} y = Attention<scale={{}}, softcap={{}}>(u, u, u)", 23, "y.softcap"),
    (BRANCHES, 17, "q.alpha"),
]


def with_attributes(body, opset, values):
    weights = {"w": normal(3, 8), "bias": normal(3), "w3": normal(1, 3, 8), "r3": normal(1, 3, 3)}
    return model_of(body.format(*values), opset, **weights, outer=[0, 1], first=[0])


@pytest.mark.parametrize(("body", "opset", "name"), ATTRIBUTES)
def test_a_tuned_attribute_is_secret(secure, body, opset, name):
    model = with_attributes(body, opset, (0.372, 0.372, 0.372))
    loaded = checked(model, X.clip(-3, 3))
    assert seen(loaded)[name] == "secret"
    assert "0.372" not in loaded.summary() + loaded.disclosure() + repr(vars(loaded))
    assert "0.372" in mt.load_onnx(model, public=[name]).disclosure()


@pytest.mark.parametrize("seed", range(3))
def test_models_that_differ_only_in_secrets_record_the_same_program(seed):
    rng = np.random.default_rng(seed)

    def drawn():
        return [f"{value:.12f}" for value in 10 ** rng.uniform(-9, 6, 3)]

    def network():
        body = f"""{SCORES} a = Mul(s, gain) b = Add(a, mask) p = Softmax(b) g = Gather(p, order) i = Cast<to=7>(g)
            k = Less(i, age) w = Where(k, g, other) f = Max(w, gain) y = Pow(f, other)"""
        gain, other, _ = map(F, drawn())
        mask = F(np.where(rng.permuted(ADJACENT), 0, -1e9))
        return model_of(body, gain=gain, other=other, mask=mask, order=rng.integers(4, size=2), age=rng.integers(2, 99))

    assert program(mt.load_onnx(network())) == program(mt.load_onnx(network()))
    for body, opset, _ in ATTRIBUTES:
        first, second = (program(mt.load_onnx(with_attributes(body, opset, drawn()))) for _ in range(2))
        assert first == second, body


def test_trees_do_not_show_the_signs_of_their_leaves(secure):
    def tree(low):
        return model_of(f"""label, y = ai.onnx.ml.TreeEnsembleClassifier<classlabels_int64s=[0, 1],
            nodes_treeids=[0, 0, 0], nodes_nodeids=[0, 1, 2], nodes_featureids=[1, 0, 0], nodes_values=[0.1, 0.0, 0.0],
            nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"], nodes_truenodeids=[1, 0, 0], nodes_falsenodeids=[2, 0, 0],
            class_treeids=[0, 0], class_nodeids=[1, 2], class_ids=[0, 0], class_weights=[{low}, 0.8]>(x)""")

    assert program(checked(tree(0.3))) == program(checked(tree(-0.3)))
    assert "shape of each tree" in " ".join(mt.load_onnx(tree(0.3)).disclosure().split())


def test_an_attribute_of_a_new_operator_is_secret(secure):
    operator("Stretch")(lambda x, *, factor: x * factor)
    try:
        loaded = mt.load_onnx(model_of("y = Stretch<factor=0.372>(x)"))
        assert_right(loaded.run({"x": X})["y"].reveal(), X * 0.372)
        assert seen(loaded)["y.factor"] == "secret"
    finally:
        del OPERATORS["Stretch"]


@pytest.mark.parametrize(
    ("body", "mask"),
    [
        ("m = Add(s, c)", F(np.where(ADJACENT, 0, -1e9))),
        ("m = Add(s, c)", F(np.where(ADJACENT, 0, -np.inf))),
        ("m = Where(c, s, low)", ADJACENT),
        ("b = Where(c, zero, low) m = Add(s, b)", ADJACENT),
        ("b = Mul(c, low) m = Add(s, b)", F(~ADJACENT)),
        ("a = Add(s, c) m = Mul(a, bonus)", F(np.where(ADJACENT, 0, -1e9))),
        ("b = Equal(c, zero) m = Where(b, s, low)", F(np.where(ADJACENT, 0, -np.inf))),
        ("b = Where(c, bonus, low) m = Add(s, b)", ADJACENT),
    ],
)
def test_an_adjacency_mask_is_secret(secure, body, mask):
    def graph(mask):
        return model_of(f"{SCORES} {body} y = Softmax(m)", c=mask, low=F(-1e9), zero=F(0), bonus=F(0.372))

    loaded = checked(graph(mask))
    assert seen(loaded)["c"] == "secret"
    assert program(loaded) == program(mt.load_onnx(graph(mask.T)))


@pytest.mark.parametrize(
    ("body", "value", "reason"),
    [
        ("y = Mul(x, c)", F(1 / 255), "formula constant"),
        ("y = Min(x, c)", np.finfo(F).max, "formula constant"),
        (LAYER_NORM, F(1e-12), "epsilon"),
        (f"{SCORES} m = Div(s, c) y = Softmax(m)", F(8**0.5), "head size"),
        ("q = Mul(x, c) t = Transpose(x) k = Mul(t, c) s = MatMul(q, k) y = Softmax(s)", F(8**-0.25), "head size"),
        (f"{SCORES} r = Sqrt(c) i = Reciprocal(r) m = Mul(s, i) y = Softmax(m)", F(8), "head size"),
        (HEADS, F(8**-0.25), "head size"),
        ("g = Less(x, two) m = Where(g, x, c) y = Softmax(m)", F(-1e9), "fill of a mask"),
        (f"{SCORES} m = Add(s, c) y = Softmax(m)", F(np.where(np.tri(4), 0, -np.inf)), "causal"),
        (f"{SCORES} m = Where(c, s, low) y = Softmax(m)", np.tri(4, dtype=bool), "causal"),
        ("y = Gather(x, c)", np.int64(2), "positions"),
        ("p = Gather(table, c) y = Add(x, p)", np.arange(4), "positions"),
    ],
)
def test_what_is_public_by_default_can_be_made_secret(secure, body, value, reason):
    model = model_of(body, c=value, two=F(2), low=F(-1e9), table=normal(9, 8), heads=[1, -1])
    loaded = checked(model)
    assert seen(loaded)["c"] == "public"
    assert reason in loaded.disclosure()
    assert seen(checked(model, secret=["c"]))["c"] == "secret"


@pytest.mark.parametrize("name", ["two", "y.epsilon", "h.alpha"])
def test_parts_of_formulas_can_be_made_secret(secure, name):
    body = "p = Pow(x, two) h = LeakyRelu<alpha=0.01>(p) y = LayerNormalization<epsilon=1e-6>(h, w)"
    model = model_of(body, two=F(2), w=normal(8))
    assert seen(mt.load_onnx(model))[name] == "public"
    assert seen(checked(model, secret=[name]))[name] == "secret"


@pytest.mark.parametrize("table", [[2], [0, 1]])
def test_a_short_index_table_is_secret(secure, table):
    assert seen(checked(model_of("y = Gather<axis=1>(x, c)", c=table)))["c"] == "secret"


def test_a_constant_that_is_both_a_shape_and_a_cut_off_shows_only_as_the_shape(secure):
    body = "r = Reshape(x, c) i = Cast<to=7>(r) g = Less(i, {}) y = Cast<to=1>(g)"
    merged = checked(model_of(body.format("c"), c=[32]))
    assert program(merged) == program(mt.load_onnx(model_of(body.format("d"), c=[32], d=[7])))


def test_a_float_that_sets_a_shape_is_disclosed():
    loaded = mt.load_onnx(model_of("y = Resize(x, , c)", c=F([1, 1.372])))
    assert "sets a shape  [1.0, 1.372]  c" in loaded.disclosure()


def test_names_inside_local_functions(secure):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 17, "own": 1]>
        g (float[n, 8] x) => (float[n, 8] y) { h = own.Layer(x) y = own.Layer(h) }
        <domain: "own", opset_import: ["": 17]> Layer (a) => (b) {
            half = Constant<value_float=0.5>() gain = Constant<value_float=0.372>() m = Mul(a, half) b = Add(m, gain) }
        """)
    assert "0.372" not in checked(model).disclosure()
    shown = checked(model, public="gain", secret="half").disclosure()
    assert "0.372" in shown
    assert "0.5" not in shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"secret": ["shape"]}, "'shape' cannot be secret: it sets a shape"),
        ({"secret": ["absent"]}, "no constant 'absent'"),
        ({"public": ["c.fill"]}, r"no constant 'c\.fill'"),
        ({"secret": ["c"], "public": ["c"]}, "'c' is named both"),
        ({"secret": ["c"]}, "'c' cannot be secret, since shares cannot hold it"),
    ],
)
def test_wishes_that_cannot_be_met(options, message):
    with pytest.raises(ValueError, match=message):
        mt.load_onnx(model_of("r = Reshape(x, shape) y = Add(r, c)", shape=[-1], c=F(np.inf)), **options)


def test_infer_takes_both_wishes(tmp_path):
    onnx.save(model_of("y = Mul(x, c)", c=F(0.5)), tmp_path / "m.onnx")
    with pytest.raises(ValueError, match="'c' is named both"):
        infer(tmp_path / "m.onnx", [], tmp_path / "y.npz", public=["c"], secret=["c"])


def test_an_error_does_not_quote_a_secret():
    with pytest.raises(IndexError, match="secret constants") as error:
        mt.load_onnx(model_of("g = Gather(w, c) y = Add(x, g)", w=normal(8), c=[4321]))
    assert "4321" not in str(error.value)


def test_a_published_model_keeps_its_scalars_and_masks(cluster):
    body = f"""{SCORES} a = Mul(s, gain) b = Add(a, mask) p = Softmax(b) h = MatMul(p, x) e = Elu<alpha=0.372>(h)
        l = ReduceL2<axes=[1]>(e) f = Max(l, floor) y = Div(e, f)"""
    model = model_of(body, gain=F(1 / 300), mask=F(np.where(ADJACENT, 0, -np.inf)), floor=F(1e-12))
    loaded = mt.load_onnx(model)
    assert [name for name, state in seen(loaded).items() if state == "public"] == ["mask.fill"]
    with cluster.connect("alice"):
        mt.publish_model("tuned", loaded, users=["bob"], sizes={"n": [4]})
    with cluster.connect("bob"):
        assert_right(mt.run_model("alice/tuned", {"x": X})["y"], reference(model), steps=10)
