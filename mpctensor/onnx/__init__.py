"""Running ONNX models on tensors."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mpctensor.onnx.model import Model


def load_onnx(
    path_or_model: str | os.PathLike[str] | Any,
    dtype: Any = None,
    public: Iterable[str] = (),
    secret: Iterable[str] = (),
) -> "Model":
    """Load an ONNX file or `onnx.ModelProto`. Its constants are secret, but for those that `disclosure()` lists.

    `public` and `secret` take names from `summary()`, and override the defaults.
    `dtype=np.float64` runs all floats in float64, which is the default for scikit-learn's operators.
    """
    # Importing onnx takes a while, and parties never need it.
    from mpctensor.onnx.model import Model

    return Model(path_or_model, dtype, public, secret)
