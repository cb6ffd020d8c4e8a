"""The manual stays true: its examples run, its links lead somewhere, and nothing is left out."""

import doctest
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from edgewarden.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = typer.main.get_command(app).commands
SOURCE = ROOT / "src"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def command_lines(page, language):
    text = "".join(blocks(page, language)).replace("\\\n", " ")
    lines = (line.removeprefix("$ ") for line in text.splitlines())
    return [line for line in lines if line.startswith("edgewarden ")]


def options_of(command):
    return {name for one in COMMANDS[command].params for name in one.opts if name.startswith("-")}


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if command_lines(p, "sh") or blocks(p, "python")],
    ids=lambda p: p.name,
)
def test_the_examples_run(page, tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    steps = [["bash", "-o", "pipefail", "-c", line] for line in command_lines(page, "sh")]
    if python := "".join(blocks(page, "python")):
        steps.append([sys.executable, "-c", python])
    for step in steps:
        done = subprocess.run(
            step, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{step[-1]}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_that_need_a_site_use_real_options(page):
    for line in command_lines(page, "console"):
        _, command, *words = re.split(r" [|>#&]", line)[0].split()
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= options_of(command), line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_every_command_and_option(command):
    reference = (ROOT / "docs/reference.md").read_text()
    assert f"edgewarden {command}" in reference
    assert {name for name in options_of(command) if name not in reference} == set()
    assert f"edgewarden {command}" in COMMANDS[command].help


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize(
    "module",
    [
        ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
        for path in sorted(SOURCE.rglob("*.py"))
        if ">>> " in path.read_text()
    ],
)
def test_docstring_examples(module):
    result = doctest.testmod(importlib.import_module(module))
    assert result.attempted
    assert not result.failed
