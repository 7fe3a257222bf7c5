import re

import pytest

from docs import generate
from docs.pages import DOCS

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for code in examples(page):
        exec(code, scope)


@pytest.mark.parametrize("section", [generate.rtt_ops, generate.numpy_functions])
def test_the_op_reference_is_current(section):
    assert section() in (DOCS / "ops.md").read_text(), "run python -m docs.generate"
