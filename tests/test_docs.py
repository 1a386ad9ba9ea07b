"""The Python examples of each page of the manual run, in order, in an empty folder."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLES = {name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for name, page in PAGES.items()}


@pytest.mark.parametrize("name", [name for name in PAGES if EXAMPLES[name]])
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for example in EXAMPLES[name]:
        exec(compile(example, name, "exec"), namespace)
    assert any(getattr(value, "__name__", "").startswith("dcm_studio") for value in namespace.values())


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", PAGES[name].read_text("utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []
