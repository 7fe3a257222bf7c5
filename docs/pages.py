"""The generated parts of the pages, each between `<!-- name -->` and `<!-- end -->`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).parent


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))


def replace(page: str, name: str, text: str) -> None:
    start = f"<!-- {name} -->\n"
    before, _, rest = (DOCS / page).read_text().partition(start)
    (DOCS / page).write_text(f"{before}{start}{text}\n{rest[rest.index('<!-- end -->') :]}")
