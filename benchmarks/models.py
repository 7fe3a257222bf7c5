"""Run pretrained models under the defaults, and check them against onnxruntime.

    python -m benchmarks.models [--rows N] [NAME ...]

The first run downloads each model from Hugging Face and exports it into `build/models`.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime

import mpctensor as mt
from benchmarks.environments import ROOT, python_with
from benchmarks.time_ours import memory, parties
from mpctensor.display import render_table

MODELS = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "microsoft/resnet-50",
    "minilm": "Xenova/all-MiniLM-L6-v2",
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "distilgpt2": "distilbert/distilgpt2",
}
EXPORTERS = "torch", "torchvision", "timm", "transformers", "onnxscript", "scikit-image", "scikit-learn"


def exported(name: str) -> Path:
    path = ROOT / "build/models" / f"{name}.onnx"
    if not path.with_suffix(".npz").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        command = [python_with("export", *EXPORTERS), "-m", "benchmarks.export_models", MODELS[name], str(path)]
        subprocess.run(command, cwd=ROOT, check=True, stdout=sys.stderr)
    return path


def judge(name: str, got: np.ndarray, expected: np.ndarray, inputs: dict[str, np.ndarray]) -> tuple[str, bool]:
    if name == "minilm":
        ours, theirs = ((x * inputs["attention_mask"][..., None]).sum(1, dtype=float) for x in (got, expected))
        cosine = ((ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)).min()
        return f"cosine {cosine:.7f}", cosine >= 0.9999
    same = (got.argmax(-1) == expected.argmax(-1)).mean()
    close = same >= 0.99 and np.abs(got - expected).max() <= 0.02 if "resnet" in name else same == 1
    return f"top-1 {same:.0%} of {len(got)}", close


def measure(name: str, rows: int) -> tuple[list[object], bool]:
    path = exported(name)
    inputs = {key: value[:rows] for key, value in np.load(path.with_suffix(".npz")).items()}
    count = len(next(iter(inputs.values())))
    # Images go one to a request. Sentences go as one padded batch, twice, since the first request shares the weights.
    spans = [slice(i, i + 1) for i in range(count)] if "resnet" in name else [slice(None)] * 2
    requests = [{key: value[span] for key, value in inputs.items()} for span in spans]
    reference, model, outputs, times, used = onnxruntime.InferenceSession(path), mt.load_onnx(path), [], [], []
    expected = np.concatenate([reference.run(None, request)[0] for request in requests])
    del reference
    with parties() as local:
        for request in requests:
            started = time.perf_counter()
            with mt.profile() as profile:
                outputs.append(next(iter(model.run(request).values())).reveal())
            times.append(time.perf_counter() - started)
            used.append(memory(local, "VmRSS"))
        peak = memory(local)
    got, expected = np.concatenate(outputs)[:count], expected[:count]
    verdict, passed = judge(name, got, expected, inputs)
    shape = "x".join(map(str, next(iter(requests[0].values())).shape))
    costs = f"{np.median(times[1:]):.2f}", f"{profile.bytes / 1e6:.0f}", profile.rounds, f"{peak:.0f}"
    return [
        name,
        shape,
        verdict,
        f"{np.abs(got - expected).max():.1e}",
        *costs,
        f"{used[1]:.0f} to {used[-1]:.0f}",
    ], passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(MODELS), metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("--rows", type=int, default=100)
    args = parser.parse_args()
    rows, passed = zip(*(measure(name, args.rows) for name in args.names), strict=True)
    print(
        render_table(
            ("model", "request", "agreement", "error", "s", "MB", "rounds", "peak MB", "MB, 2nd to last"), rows
        )
    )
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
