"""Reading a model's inputs from NumPy files, and writing its outputs."""

import os
import pickle
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mpctensor.cli.common import say
from mpctensor.graph.special import Array


def read_arrays(path: Path) -> Array | dict[str, Array]:
    if path.suffix.lower() in (".csv", ".tsv", ".parquet"):
        raise ValueError(f"a model has no column names to match those of {path}; save them in its order with np.save")
    try:
        content = np.load(path, allow_pickle=False)
        return content if isinstance(content, np.ndarray) else dict(content)
    except (ValueError, EOFError, zipfile.BadZipFile, pickle.UnpicklingError):
        raise ValueError(f"{path} is not a .npy or .npz file of numbers") from None


def read_inputs(arguments: Sequence[str], names: Sequence[str]) -> dict[str, Array]:
    """Each argument is a .npz with arrays by name, `NAME=FILE.npy`, or a .npy for the next input that has none."""
    named: list[tuple[str, Array]] = []
    unnamed: list[Array] = []
    for argument in arguments:
        name, _, path = (
            ("", "", argument) if Path(argument).exists() or "=" not in argument else argument.partition("=")
        )
        content = read_arrays(Path(path))
        if isinstance(content, dict):
            # np.savez calls arrays that it got by position arr_0, arr_1 and so on.
            unnamed += [value for key, value in content.items() if key.startswith("arr_") and key not in names]
            named += [(key, value) for key, value in content.items() if key in names or not key.startswith("arr_")]
        elif name:
            named.append((name, content))
        else:
            unnamed.append(content)
    inputs = dict(named)
    free = [name for name in names if name not in inputs]
    if len(inputs) < len(named) or len(unnamed) > len(free):
        raise ValueError(f"the model takes one array for each of {list(names)}, but got more")
    return inputs | dict(zip(free, unnamed, strict=False))


def check_output(path: Path, overwrite: bool) -> None:
    if path.suffix != ".npz" or not path.parent.is_dir():
        raise ValueError(f"the output {path} must be a .npz file in a folder that exists")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists; choose another --output, or pass --overwrite")


def write_outputs(path: Path, outputs: Mapping[str, Array]) -> None:
    """As `np.savez`, which would take some output names for its own arguments."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    with zipfile.ZipFile(partial, "w") as archive:
        for name, value in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, value)
    os.replace(partial, path)


def deliver(outputs: dict[str, Array], output: Path) -> None:
    if outputs:
        write_outputs(output, outputs)
    for name, value in outputs.items():
        say(f"{name}: {np.array2string(value, threshold=20)}")
    if any(np.isnan(value).any() for value in outputs.values()):
        say("NaN comes from a step with no value, such as 0 / 0, log(-1), or a join on an id that a table has twice.")
    say(f"Wrote {output}." if outputs else "Done.")
