"""Copying a running party's state folder, and checking a copy."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from party import share_files
from party.store import SECTIONS, entry_files, sync_folder

MANIFEST = "backup.json"
_OTHER_FILES = "clients.json", "audit.log"
Progress = Callable[[Sequence[Any]], Iterable[Any]]


def _copy(source: Path, state: Path, target: Path) -> tuple[str, int]:
    name = source.relative_to(state)
    with source.open("rb") as original:
        for folder in reversed(name.parents):
            (target / folder).mkdir(mode=0o700, exist_ok=True)
        with open(target / name, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as copy:
            shutil.copyfileobj(original, copy)
            copy.flush()
            os.fsync(copy.fileno())
            return str(name), copy.tell()


def _copy_entry(place: Path, state: Path, target: Path) -> dict[str, int]:
    """A file never changes. If one goes before it is opened, a write has replaced it, and that is copied."""
    copied: dict[str, int] = {}
    while True:
        try:
            for path in entry_files(place):
                name, copied[name] = _copy(path, state, target)
            return copied
        except FileNotFoundError as error:
            if error.filename != str(path) or path.is_symlink():
                raise
            while copied:
                (target / copied.popitem()[0]).unlink()


def create(state: Path, role: int, target: Path, progress: Progress) -> None:
    if not any((state / name).exists() for name in (*_OTHER_FILES, *SECTIONS.values())):
        raise FileNotFoundError(f"{state} is not a party's state folder; give the one that it serves with --state")
    if target.exists() and any(target.iterdir()):
        raise FileExistsError(f"{target} is not empty; give each backup a new folder")
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    files: dict[str, int] = {}
    for place in progress([place for section in SECTIONS.values() for place in sorted(state.glob(f"{section}/*/*"))]):
        files |= _copy_entry(place, state, target)
    for name in _OTHER_FILES:
        with suppress(FileNotFoundError):
            files.update([_copy(state / name, state, target)])
    for folder, _, _ in os.walk(target):
        sync_folder(Path(folder))
    # Last, so that a backup that was cut short has none.
    with (target / MANIFEST).open("w") as manifest:
        json.dump({"party": role, "files": files}, manifest, indent=1)
        manifest.flush()
        os.fsync(manifest.fileno())


def verify(folder: Path, role: int, progress: Progress) -> tuple[int, list[str]]:
    """The number of share files, and what is wrong."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        party, files = manifest["party"], dict(manifest["files"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise ValueError(f"{folder} is not a finished backup: its {MANIFEST} is missing or damaged") from None
    if party != role:
        raise ValueError(f"{folder} is a backup of party{party}")
    problems = []
    for name in progress(list(files)):
        if not (path := folder / name).is_file():
            problems.append(f"{name} is missing")
        elif path.stat().st_size != files[name] or not (name in _OTHER_FILES or share_files.is_whole(path, role)):
            owner = next((other for other in range(3) if other != role and share_files.is_whole(path, other)), None)
            problems.append(f"{name} is damaged" if owner is None else f"{name} is a file of party{owner}")
    return len(files.keys() - _OTHER_FILES), problems
