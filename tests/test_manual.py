"""The examples, and every snippet of Python in the README, the docs and the docstrings."""

import doctest
import re
import runpy
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

import fastmanifold

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_leaves_its_picture(script, monkeypatch, request):
    if script.stem == "single_cell":
        table = request.getfixturevalue("shared_data") / "guo_qpcr.csv"
        monkeypatch.setattr(sys, "argv", [script.name, str(table)])
    runpy.run_path(str(script), run_name="__main__")
    assert plt.imread(f"{script.stem}.png").std() > 0.02


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if SNIPPET.search(page.read_text("utf-8"))],
    ids=lambda path: path.stem,
)
def test_the_snippets_of_a_page_run_in_order(page):
    names = {"__name__": "__main__"}
    for snippet in SNIPPET.findall(page.read_text("utf-8")):
        exec(compile(snippet, str(page), "exec"), names)


@pytest.mark.parametrize("name", fastmanifold.__all__)
def test_a_public_name_has_an_example_that_holds(name):
    item = getattr(fastmanifold, name)
    example = doctest.DocTestParser().get_doctest(item.__doc__, {name: item}, name, None, None)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert (failed, attempted > 0) == (0, True)


def test_links_lead_to_files_and_the_reference_lists_every_name():
    for page in PAGES:
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    listed = re.findall(
        r"^::: .*\.(\w+)$", (ROOT / "docs/reference.md").read_text("utf-8"), re.MULTILINE
    )
    assert set(fastmanifold.__all__) <= set(listed)
