"""`mpctensor demo`."""

import numpy as np
import typer

import mpctensor as mt
from mpctensor import digits
from mpctensor.cli.common import progress, say

_SHADES = " .:-=+*#%@"
_SHOWN = 6


def _predict(images: np.ndarray, weights: dict[str, np.ndarray], description: str) -> np.ndarray:
    shared = {name: mt.RttTensor(value) for name, value in weights.items()}
    batches = progress(np.array_split(images, 6), description)
    return np.concatenate([digits.classify(mt.RttTensor(batch), shared).reveal() for batch in batches])


def demo() -> None:
    """Classify handwritten digits while three parties see neither the images nor the weights."""
    images, labels, weights = digits.load()
    say("Starting three parties with mutual TLS. The first run also compiles their kernels.")
    with mt.local(), mt.profile() as profile:
        secure = _predict(images, weights, "Classifying on shares")
    with mt.plaintext():
        plain = _predict(images, weights, "Checking in plaintext")
    say()
    for row in range(8):
        say("  ".join("".join(2 * _SHADES[round(9 * v)] for v in image[row, :, 0]) for image in images[:_SHOWN]))
    say("  ".join(f"{p.argmax()} ({p.max():.1%})".center(16) for p in secure[:_SHOWN]))
    agreed = int((secure.argmax(1) == plain.argmax(1)).sum())
    say(f"\nSecure accuracy     {(secure.argmax(1) == labels).mean():.1%} on {len(labels)} held-out digits")
    say(f"Plaintext accuracy  {(plain.argmax(1) == labels).mean():.1%}")
    say(f"Same prediction     {agreed} of {len(labels)}")
    say(f"Largest error       {np.abs(secure - plain).max():.1e} in a probability")
    say(f"Cost                {profile.seconds:.1f} s, {profile.rounds:,} rounds, {profile.bytes / 1e6:.0f} MB")
    say(f"\n{digits.CREDIT}")
    if agreed < len(labels):
        raise typer.Exit(1)
