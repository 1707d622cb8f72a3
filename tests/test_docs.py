"""The README, the docs and the examples run as written."""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "pycon")], ids=lambda page: page.name
)
def test_python_sessions(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    session = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(page, "pycon")), {}, page.name, None, 0
    )
    results = doctest.DocTestRunner().run(session)
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize(
    "transcript", [block for page in PAGES for block in blocks(page, "console")]
)
def test_shell_transcripts(transcript):
    command, _, expected = transcript.partition("\n")
    arguments = shlex.split(command.removeprefix("$ polars-gini"))
    process = subprocess.run(
        [sys.executable, "-m", "polars_gini", *arguments], cwd=ROOT, capture_output=True, check=True
    )
    assert (process.stderr + process.stdout).decode() == expected


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples(example, tmp_path):
    process = subprocess.run(
        [sys.executable, example], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert re.search(r"│ 1 +┆ (weather|contract) ", process.stdout)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([^):#]+)[)#]", page.read_text("utf-8")):
        assert (page.parent / link).exists()
