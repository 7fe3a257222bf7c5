"""The name of a write: an agreed time in nanoseconds, a hyphen, and random bytes. Names sort by age."""

from datetime import UTC, datetime

_DIGITS = 20


def version_at(stamp: int, suffix: str) -> str:
    return f"{stamp:0{_DIGITS}d}-{suffix}"


def is_version(name: str) -> bool:
    return name[:_DIGITS].isdecimal()


def stamp_of(version: str) -> int:
    return int(version[:_DIGITS])


def time_of(version: str) -> datetime:
    return datetime.fromtimestamp(stamp_of(version) / 1e9, UTC)


def just_after(edition: str) -> str:
    """An edition that each party can work out alone, for a deletion that follows from another."""
    return version_at(stamp_of(edition) + 1, edition[_DIGITS + 1 :])
