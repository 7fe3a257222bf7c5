"""Download pretrained models by name, and write each as ONNX with sample inputs. `benchmarks.models` runs this.

It runs in an environment of its own, since only exporting needs torch. The photographs ship with
scikit-image and scikit-learn.
"""

import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from skimage import data, transform
from sklearn.datasets import load_sample_images

SENTENCES = [
    "The film was a delight from start to finish.",
    "I would not watch it again.",
    "Three hospitals pooled their records without showing them to each other, and it worked.",
    "Dull.",
    "The battery died after two days, and support never answered.",
    "What a wonderful surprise!",
    "The capital of France is",
    "She opened the door and saw",
]


def crops(count: int) -> np.ndarray:
    photographs = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket(), *load_sample_images().images]
    rng, images = np.random.default_rng(0), []
    for index in range(count):
        photograph = photographs[index % len(photographs)]
        side = int(min(photograph.shape[:2]) * rng.uniform(0.5, 1))
        top, left = (rng.integers(length - side + 1) for length in photograph.shape[:2])
        images.append(transform.resize(photograph[top : top + side, left : left + side], (224, 224)))
    return np.float32((np.array(images) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2)


class Logits(torch.nn.Module):
    def __init__(self, model: Any, last_only: bool = False) -> None:
        super().__init__()
        self.model, self.last_only = model, last_only

    def forward(self, first: Any, attention_mask: Any = None) -> Any:
        options = {} if attention_mask is None else {"attention_mask": attention_mask}
        output = self.model(first, **options, **({"use_cache": False, "logits_to_keep": 1} if self.last_only else {}))
        return getattr(output, "logits", output)


def export(model: Any, inputs: dict[str, np.ndarray], path: Path) -> None:
    example = tuple(torch.from_numpy(value[:2].copy()) for value in inputs.values())
    axes = {0: "batch"} if "pixels" in inputs else {0: "batch", 1: "sequence"}
    torch.onnx.export(
        model.eval(),
        example,
        path,
        input_names=list(inputs),
        output_names=["logits"],
        dynamic_shapes=[axes] * len(inputs),
    )


def tokens(name: str, **options: Any) -> dict[str, np.ndarray]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return {key: np.int64(value) for key, value in tokenizer(SENTENCES, padding=True, return_tensors="np").items()}


def prepare(name: str, path: Path) -> dict[str, np.ndarray]:
    if name.startswith("Xenova/"):
        shutil.copy(hf_hub_download(name, "onnx/model.onnx"), path)
        inputs = tokens("sentence-transformers/all-MiniLM-L6-v2")
        return {"token_type_ids": inputs["input_ids"] * 0, **inputs}
    if "resnet" in name:
        inputs, from_timm = {"pixels": crops(100)}, name.startswith("timm/")
        classifiers = transformers.AutoModelForImageClassification
        model = Logits(
            timm.create_model(f"hf-hub:{name}", pretrained=True) if from_timm else classifiers.from_pretrained(name)
        )
    elif "gpt2" in name:
        inputs = tokens(name, padding_side="left")
        model = Logits(transformers.AutoModelForCausalLM.from_pretrained(name), last_only=True)
    else:
        inputs = tokens(name)
        model = Logits(transformers.AutoModelForSequenceClassification.from_pretrained(name))
    inputs.pop("token_type_ids", None)
    export(model, inputs, path)
    return inputs


if __name__ == "__main__":
    name, path = sys.argv[1], Path(sys.argv[2])
    np.savez(path.with_suffix(".npz"), **prepare(name, path))
