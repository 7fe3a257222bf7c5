"""Whole models against onnxruntime, what stays secret, and bad files."""

import numpy as np
import onnx
import onnxruntime
import pytest
from skl2onnx import to_onnx
from sklearn import compose, datasets, ensemble, impute, linear_model, neural_network, pipeline, preprocessing

import mpctensor as mt
from tests.checks import assert_right
from tests.models import build, normal, two_layers

F = np.float32


def check(model, ops=None, steps=10, **inputs):
    loaded = mt.load_onnx(model)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    for got, wanted in zip(mt.reveal(*loaded.run(inputs).values()), expected, strict=True):
        wanted = np.array([list(row.values()) for row in wanted]) if isinstance(wanted, list) else wanted
        assert_right(got, wanted, steps=steps)
    assert ops is None or [step.op for step in loaded._block.steps] == ops
    return loaded


def test_cnn_is_rewritten(secure):
    text = """(float[n, 3, 9, 9] x) => (float[n, 4, ?, ?] y) {
        c = Conv<pads=[1, 1, 1, 1]>(x, w) b = BatchNormalization(c, scale, bias, mean, var) r = Relu(b)
        p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(r) y = BatchNormalization(p, scale, bias, mean, var) }"""
    weights = {"w": normal(4, 3, 3, 3), "scale": normal(4), "bias": normal(4, seed=1), "mean": normal(4, seed=2)}
    check(
        build(text, **weights, var=F([0.5, 1, 2, 4])),
        ["Conv", "MaxPool", "Relu", "ScaleChannels"],
        x=normal(2, 3, 9, 9),
    )


@pytest.mark.parametrize(
    ("body", "op"),
    [
        ("a = Div(x, root2) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)", "Gelu"),
        (
            "h = Mul(x, half) p = Pow(x, three) q = Mul(p, k) s = Add(x, q) u = Mul(s, gain) "
            "t = Tanh(u) v = Add(t, one) y = Mul(h, v)",
            "Gelu",
        ),
        (
            "m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) p = Pow(d, two) v = ReduceMean<axes=[-1]>(p) "
            "e = Add(v, eps) s = Sqrt(e) y = Div(d, s)",
            "Standardize",
        ),
        (
            "p = Pow(x, two) v = ReduceMean<axes=[-1]>(p) e = Add(v, eps) s = Sqrt(e) r = Div(one, s) y = Mul(x, r)",
            "Standardize",
        ),
        ("m = ReduceMax<axes=[1]>(x) d = Sub(x, m) e = Exp(d) s = ReduceSum<axes=[1]>(e) y = Div(e, s)", "Softmax"),
    ],
)
def test_exported_formulas_take_activations_in_the_thousands(secure, body, op):
    numbers = {
        "root2": 2**0.5,
        "one": 1,
        "half": 0.5,
        "two": 2,
        "three": 3,
        "k": 0.044715,
        "gain": (2 / np.pi) ** 0.5,
        "eps": 1e-12,
    }
    model = build(
        f"(float[2, 8] x) => (float[2, 8] y) {{ {body} }}", 11, **{k: F(v) for k, v in numbers.items() if k in body}
    )
    check(model, [op], steps=1, x=normal(2, 8) * F([[1], [9000]]))


@pytest.mark.parametrize("fill", [-1e4, np.finfo(F).min])
def test_attention_with_secret_tokens_and_a_secret_mask(secure, fill):
    text = """(int64[n, t] ids, int64[n, t] mask) => (float[n, t, 4] y) {
        e = Gather(table, ids) k = Transpose<perm=[0, 2, 1]>(e) s = MatMul(e, k)
        u = Unsqueeze(mask, axis) f = Cast<to=1>(u) i = Sub(one, f) m = Mul(i, fill)
        a = Add(s, m) p = Softmax(a) y = MatMul(p, e) }"""
    model = build(text, table=normal(300, 4), axis=[1], one=F(1), fill=F(fill))
    check(model, ids=np.array([[5, 299, 0], [17, 17, 256]]), mask=np.array([[1, 1, 0], [1, 0, 0]]))


@pytest.mark.parametrize(("op", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_recurrent_layers_with_secret_lengths(secure, op, gates):
    text = f"""(float[t, n, 3] x, int32[n] lengths) => (float[t, 2, n, 2] y, float[2, n, 2] h) {{
        y, h = {op}<hidden_size=2, direction="bidirectional">(x, w, r, b, lengths) }}"""
    model = build(text, w=normal(2, 2 * gates, 3), r=normal(2, 2 * gates, 2), b=normal(2, 4 * gates))
    check(model, x=normal(4, 2, 3), lengths=np.int32([4, 2]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("data", [datasets.load_breast_cancer, datasets.load_wine])
@pytest.mark.parametrize(
    "estimator",
    [
        pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression()),
        pipeline.make_pipeline(
            preprocessing.MinMaxScaler(), neural_network.MLPClassifier(8, max_iter=60, random_state=0)
        ),
        pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge()),
        linear_model.Ridge(),
        ensemble.RandomForestClassifier(100, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=10, random_state=0),
        ensemble.RandomForestRegressor(5, random_state=0),
    ],
)
def test_scikit_learn_on_unscaled_columns(secure, data, estimator):
    x, y = data(return_X_y=True)
    x = F(x * np.where(np.arange(x.shape[1]) == 3, 1e6, 1))
    loaded = check(to_onnx(estimator.fit(x[::2], y[::2]), x[:1]), steps=1, X=x[1::2])
    assert all(
        constant.secret
        for constant in loaded._constants.values()
        if constant.value.dtype.kind == "f" and constant.value.ndim
    )


@pytest.mark.parametrize("missing", [np.nan, -1.0])
def test_scikit_learn_with_categories_and_missing_values(secure, missing):
    rng = np.random.default_rng(0)
    x = F(np.column_stack([rng.integers(-1, 90, 60), rng.choice([2, 5, 11], 60)]))
    encoder = preprocessing.OneHotEncoder(handle_unknown="ignore")
    columns = compose.make_column_transformer((impute.SimpleImputer(missing_values=missing), [0]), (encoder, [1]))
    model = pipeline.make_pipeline(columns, linear_model.Ridge()).fit(x, x.prod(1))
    check(to_onnx(model, x[:1]), steps=1, X=F([[-1, 5], [30, 11], [7, 3]]))


def test_weights_are_secret_however_they_are_stored(secure):
    text = """(float[n, 2] x) => (float[?] y) {
        w = Constant<value=float[2, 1] {0.5, 2.0}>() b = Constant<value=float[1] {0.5}>()
        learned = Constant<value=float {0.7390851}>() half = Constant<value=float {0.5}>()
        flat = Constant<value=int64[1] {-1}>()
        p = MatMul(x, w) q = Add(p, b) r = Mul(q, learned) s = Mul(r, half) t = Reshape(s, flat) y = Mul(t, gain) }"""
    loaded = check(build(text, gain=F([3])), x=normal(3, 2))
    shown = {line.split()[1]: line.split()[-1] for line in loaded.summary().splitlines()[2:]}
    assert {name for name, visibility in shown.items() if visibility == "public"} == {"half", "flat"}
    assert {name for name, x in loaded.weights().items() if x.is_public} == {"half", "flat"}


def test_weights_are_shared_once(secure):
    model, sent = mt.load_onnx(two_layers()[0]), []
    for _ in range(3):
        with mt.profile() as profile:
            model.run({"x": normal(1, 4)})["y"].reveal()
        sent.append(profile.ops["input"].bytes)
    assert sent == [32 + 8 * (4 + 24 + 6 + 12), 32 + 8 * 4, 32 + 8 * 4]


def test_one_message_lists_all_that_is_unsupported():
    text = """(float[1, 1, 2, 2] x, float[4] s) => (float[?] y) {
        a = Det(x) b = NonZero(a) y = Resize<coordinate_transformation_mode="tf_crop_and_resize">(x, s, s) }"""
    with pytest.raises(ValueError, match="tf_crop_and_resize' of Resize; operator Det; operator NonZero"):
        mt.load_onnx(build(text))


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ({"X": normal(1, 4)}, ValueError, r"takes \{'x': float32\[n, 4\]\}, but got \['X'\]"),
        ({"x": normal(4)}, ValueError, r"must be float32\[n, 4\], not of shape \(4,\)"),
        ({"x": normal(1, 5)}, ValueError, r"must be float32\[n, 4\]"),
        ({"x": np.array([["a"] * 4])}, TypeError, r"must be float32\[n, 4\], not <U1"),
    ],
)
def test_wrong_inputs(inputs, error, message):
    with mt.plaintext(), pytest.raises(error, match=message):
        mt.load_onnx(two_layers()[0]).run(inputs)


@pytest.mark.parametrize("keep", [0, 1, 40, 200])
def test_damaged_files(tmp_path, keep):
    (tmp_path / "m.onnx").write_bytes(two_layers()[0].SerializeToString()[:keep])
    with pytest.raises(ValueError, match="damaged"):
        mt.load_onnx(tmp_path / "m.onnx")


def test_external_weights_stay_inside_the_folder(secure, tmp_path):
    (model, reference), folder = two_layers(), tmp_path / "model"
    folder.mkdir()
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    assert_right(mt.load_onnx(folder / "m.onnx").run({"x": normal(2, 4)})["y"].reveal(), reference(normal(2, 4)))
    (folder / "w.bin").rename(tmp_path / "w.bin")
    with pytest.raises(ValueError, match=r"w\.bin"):
        mt.load_onnx(folder / "m.onnx")
    (folder / "link.bin").symlink_to(tmp_path / "w.bin")
    for location in ("../w.bin", str(tmp_path / "w.bin"), "link.bin"):
        model.graph.initializer[0].external_data[0].value = location
        (folder / "m.onnx").write_bytes(model.SerializeToString())
        with pytest.raises(ValueError, match="outside the model's folder"):
            mt.load_onnx(folder / "m.onnx")
