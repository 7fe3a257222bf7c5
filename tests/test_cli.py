"""The commands, as processes."""

import re
import signal
import subprocess

import duckdb
import numpy as np
import onnx
import pytest

import mpctensor as mt
from mpctensor.cli.table_files import read_table
from mpctensor.transport.cluster import PARTIES
from tests.checks import assert_right
from tests.models import build, normal, two_layers
from tests.served import COMMAND, Served, cli, command, free_ports

CSV = "id,age,income\n1,34,52000.5\n2,51,0.25\n3,29,-7\n"


def test_demo():
    output = cli("demo")
    assert "360 of 360" in output
    assert float(re.search(r"Secure accuracy +([\d.]+)%", output)[1]) >= 97


def test_up(tmp_path):
    with subprocess.Popen([*COMMAND, "up"], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        assert b"are up" in process.stdout.readline()
        with mt.connect(tmp_path / "client.toml"):
            assert (mt.RttTensor(2) * 3).reveal() == 6
        process.send_signal(signal.SIGTERM)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def files(tmp_path):
    onnx.save(two_layers()[0], tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", normal(35, 4))
    return tmp_path


def test_infer(cluster, files):
    config, expected = cluster.parties.config("client"), two_layers()[1](normal(35, 4))
    output = command("infer", "m.onnx", "x.npy", "--batch-size", 8, "--compare", "--profile", cwd=files)
    assert all(text in output for text in ("largest error", "Gemm h", "Estimate for a 40 ms"))
    assert_right(np.load(files / "outputs.npz")["y"], expected, steps=3)
    assert "exists" in command("infer", "m.onnx", "x.npy", cwd=files, expect=1)
    np.savez(files / "x.npz", x=normal(35, 4).astype(float))
    command("infer", "m.onnx", "x.npz", "-c", config, "--overwrite", cwd=files)
    assert_right(np.load(files / "outputs.npz")["y"], expected, steps=3)
    assert "no column names" in command("infer", "m.onnx", "x.csv", "-o", "o.npz", cwd=files, expect=1)
    assert "not a .npy" in command("infer", "m.onnx", "m.onnx", "-o", "o.npz", cwd=files, expect=1)
    assert "takes {'x'" in command("infer", "m.onnx", "z=x.npy", "-o", "o.npz", cwd=files, expect=1)


@pytest.mark.parametrize("body", ["y = Softmax<axis=0>(x)", "y = CumSum(x, zero)"])
def test_infer_does_not_split_rows_that_depend_on_each_other(body):
    from mpctensor.cli.infer import _default_batch

    model = mt.load_onnx(build(f"(float[n, 4] x) => (float[n, 4] y) {{ {body} }}", zero=0))
    assert _default_batch(model, {"x": normal(9, 4)}) is None
    assert _default_batch(mt.load_onnx(two_layers()[0]), {"x": normal(9, 4)}) > 1000


def test_data_commands(cluster, tmp_path):
    alice, bob = (["-c", cluster.parties.config(name)] for name in ("alice", "bob"))
    (tmp_path / "t.csv").write_text(CSV)
    assert "warning" not in cli("data", "upload", tmp_path / "t.csv", "people", "--user", "bob", *alice)
    assert "warning: the users ['bobb']" in cli("data", "upload", tmp_path / "t.csv", "typo", "--user", "bobb", *alice)
    assert "exists" in cli("data", "upload", tmp_path / "t.csv", "people", *alice, expect=1)
    assert re.search(r"alice/people +float64\[3, 3\] +bob +id, age, income", cli("data", "list", *bob))
    with cluster.connect("alice"):
        assert mt.tables.load("people")["Income"].reveal().tolist() == [52000.5, 0.25, -7]
    cli("data", "delete", "people", *alice)
    assert "people" not in cli("data", "list", *bob)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace(",", ";"),
        CSV.replace(",", "\t").replace("\n", "\r\n"),
        "\ufeff" + CSV,
        "Report\n" + CSV,
        CSV + ",,\n\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "t [1]*.csv").write_text(text, newline="")
    values, names = read_table(tmp_path / "t [1]*.csv")
    assert (values.tolist(), names) == ([[1, 34, 52000.5], [2, 51, 0.25], [3, 29, -7]], ["id", "age", "income"])


@pytest.mark.parametrize(
    "first",
    ["34,52000.5,True", "34,NA,1", "NA,n/a,-", "false,,", "Smith,1e5,x", '"52000,5",a,b', "Report\n34,52000.5,True"],
)
def test_a_first_row_that_could_be_data_is_not_made_public(tmp_path, first):
    (tmp_path / "t.csv").write_text(f"{first}\n51,0.25,False\n29,7,True\n")
    with pytest.raises(ValueError, match="could be data") as caught:
        read_table(tmp_path / "t.csv")
    assert "52000" not in str(caught.value)


def test_the_user_can_say_what_the_first_row_is(cluster, tmp_path):
    (tmp_path / "t.csv").write_text("7,2019,True\n8,1,False\n")
    upload = "data", "upload", tmp_path / "t.csv", "first-row", "--overwrite", "-c", cluster.parties.config("alice")
    assert "--no-header" in command(*upload, expect=1)
    assert "shape (2, 3) and columns ['column0', 'column1', 'column2']" in command(*upload, "--no-header")
    assert "shape (1, 3) and columns ['7', '2019', 'True']" in command(*upload, "--header")
    (tmp_path / "t.csv").write_text(CSV.replace("-7", "-7,1"))
    for header in (True, False):
        with pytest.raises(ValueError, match="cells"):
            read_table(tmp_path / "t.csv", header)
    (tmp_path / "t.csv").write_text(",Na,t,1stFloor,#\n0,1,2,3,4\n")
    assert read_table(tmp_path / "t.csv")[1] == ["column0", "Na", "t", "1stFloor", "#"]


def test_true_and_false_are_numbers(tmp_path):
    (tmp_path / "t.csv").write_text("id,member\n1,True\n2,FALSE\n")
    assert read_table(tmp_path / "t.csv")[0].tolist() == [[1, 1], [2, 0]]


def test_setting_up_in_the_wrong_order_names_the_next_step(tmp_path):
    assert "`mpctensor assemble` writes it" in cli("serve", "party0", cwd=tmp_path, expect=1)
    assert "`mpctensor keygen` writes it" in command("assemble", *["127.0.0.1:1"] * 3, cwd=tmp_path, expect=1)
    command("init", "--port", free_ports(3), cwd=tmp_path)
    assert "is the cluster file" in command("status", "-c", "cluster.toml", cwd=tmp_path, expect=1)
    assert "carol.toml" in command("keygen", "carol", cwd=tmp_path)
    assert "`mpctensor client add` there too" in command("status", "-c", "carol.toml", cwd=tmp_path, expect=1)


def test_parquet(tmp_path):
    duckdb.sql("select 1 as id, 2.5 as x, true as flag").write_parquet(str(tmp_path / "t.parquet"))
    values, names = read_table(tmp_path / "t.parquet")
    assert (values.tolist(), names) == ([[1, 2.5, 1]], ["id", "x", "flag"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("51", ""), "row 2, column 'age' is empty"),
        (CSV.replace("51", "secret"), "row 2, column 'age' is not a number"),
        (CSV.replace("51", "nan"), "row 2, column 'age' is not a number"),
        (CSV.replace(",", ";").replace(".", ","), "row 1, column 'income' is not a number"),
        (CSV.replace("3,29", "9007199254740993,29"), "row 3, column 'id' is too large"),
        (CSV.partition("\n")[2], "column names"),
        (CSV.replace("2,51,0.25", "2,51"), "cells"),
        (CSV.replace("-7", "-7,1"), "cells"),
        ("a,b\n", "no rows"),
    ],
)
def test_bad_tables_are_refused_with_the_place(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(ValueError, match=message) as caught:
        read_table(tmp_path / "t.csv")
    assert "secret" not in str(caught.value).replace(str(tmp_path), "")


def test_publish_prints_what_is_public(cluster, tmp_path):
    text = "(float[n] x) => (float[n] y) { a = Mul(x, half) y = Add(a, cut_off) }"
    onnx.save(build(text, half=np.float32(0.5), cut_off=np.float32(0.372)), tmp_path / "m.onnx")
    alice = "-c", cluster.parties.config("alice")
    output = command("model", "publish", tmp_path / "m.onnx", "tuned", "--dry-run", *alice)
    assert re.search(r"0\.5 +half", output) and "0.372" not in output
    assert "tuned" not in command("model", "list", *alice)
    output = command(
        "model", "publish", tmp_path / "m.onnx", "tuned", "--secret", "half", "--public", "cut_off", *alice
    )
    assert re.search(r"0\.372 +cut_off", output) and "half" not in output
    with cluster.connect("alice"):
        assert_right(mt.run_model("tuned", {"x": np.float32([3])})["y"], [1.872])


def test_a_model_is_served_from_two_lanes(files):
    with Served(files) as served:
        text, port = served.cluster.read_text(), free_ports(30) // 10 + 1
        for role in range(3):
            text = text.replace(f':{served.port + role}"', f':{port + role - 1}{{lane}}"')
        served.cluster.write_text("lanes = 2\n" + text)
        for lane in range(2):
            for name in PARTIES:
                words = [*COMMAND, "serve", name, "--lane", str(lane)]
                served.processes[name, lane] = subprocess.Popen(words, cwd=files, stdout=subprocess.PIPE)
        assert all(b"listening" in process.stdout.readline() for process in served.processes.values())
        command("model", "publish", "m.onnx", "net", "--user", "bob", "--size", "n=1,4", "-c", "alice.toml", cwd=files)
        assert "x: float32[4, 4]" in command("model", "list", "-c", served.bob)
        command("model", "run", "alice/net", "x.npy", "-c", "bob.toml", cwd=files)
        assert_right(np.load(files / "outputs.npz")["y"], two_layers()[1](normal(35, 4)), steps=3)
        assert all(
            '"reveal"' in (files / state / "audit.log").read_text() for state in ("party0-state", "party0-lane1-state")
        )
        command("model", "delete", "net", "-c", served.alice)
        assert "net" not in command("model", "list", "-c", served.bob)
