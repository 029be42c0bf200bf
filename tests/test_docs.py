"""Runs the examples of each page from top to bottom, in one empty folder.

```pycon                   a doctest; a page's blocks share their variables
```console                 `$ command` lines, each above the output that it must give, if any
```LANGUAGE title="PATH"   a file, which is written
```sh                      not run: installs, downloads, a real cluster or GPU

In expected output, `...` matches anything, and the amount of white space does not matter.
"""

import doctest
import io
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from itertools import pairwise
from pathlib import Path
from unittest import mock

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PROMPTS = {"pycon": ">>> ", "console": "$ "}
LENIENT = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
# Only a log file shows the names of the stages, and only the first run compiles.
INCIDENTAL = re.compile(r"^(.* \.\.\.|Foldwise is compiling .*)\n", re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    """Each fenced block's language, title, text and line."""
    for token in parse(page):
        if token.type == "fence":
            language, title = re.match(r'(\w*)(?: title="(.+)")?', token.info).groups()
            yield language, title, token.content, token.map[0] + 1


def run_command(command):
    """Its exit status and output. Python runs in this process, which saves the imports."""
    words = shlex.split(command, comments=True)
    if words[0] not in ("foldwise", "python"):
        done = subprocess.run(command, shell=True, capture_output=True, encoding="utf-8")
        return done.returncode, done.stdout + done.stderr
    argv = [str(ROOT / "run.py"), *words[1:]] if words[0] == "foldwise" else words[1:]
    run, argv = (runpy.run_module, argv[1:]) if argv[0] == "-m" else (runpy.run_path, argv)
    sys.modules.pop(argv[0], None)  # runpy warns of a module that an earlier test imported.
    status, output = 0, io.StringIO()
    with mock.patch.object(sys, "argv", argv), redirect_stdout(output), redirect_stderr(output):
        try:
            run(argv[0], run_name="__main__")
        except SystemExit as stop:
            status = stop.code
    return status, output.getvalue() + (status if isinstance(status, str) else "")


def check_commands(text, where):
    for entry in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, _, expected = entry.partition("\n")
        status, output = run_command(command)
        output = INCIDENTAL.sub("", output)
        is_as_shown = doctest.OutputChecker().check_output(expected or "...", output, LENIENT)
        if not is_as_shown or bool(status) != ("Error:" in expected):
            pytest.fail(f"{where}: `{command}` ended with {status} after:\n{output}", pytrace=False)


def check_doctest(text, variables, page, line):
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, page.name, line)
    test.globs, report = variables, io.StringIO()
    runner = doctest.DocTestRunner(verbose=False, optionflags=LENIENT)
    if runner.run(test, out=report.write, clear_globs=False).failed:
        pytest.fail(report.getvalue(), pytrace=False)


@each_page
def test_the_examples_run_as_shown(page, workdir, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.syspath_prepend(workdir)
    variables = {"__name__": "__main__"}
    for language, title, text, line in blocks(page):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(text, encoding="utf-8")
        elif language == "pycon":
            check_doctest(text, variables, page, line)
        elif language == "console":
            check_commands(text, f"{page.name}, line {line}")


@each_page
def test_no_example_escapes_being_run(page):
    for language, title, text, line in blocks(page):
        where = f"{page.name}, line {line}"
        assert title or language not in ("python", "py"), f"{where}: use pycon, or give a title"
        if not title and language in PROMPTS:
            assert text.startswith(PROMPTS[language]), f"{where}: the prompt is missing"


def anchors(page):
    """As GitHub makes them from the headings."""
    pairs = pairwise(parse(page))
    headings = [text.content for start, text in pairs if start.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_links_lead_somewhere(page):
    inline = [child for token in parse(page) for child in token.children or ()]
    links = filter(None, (token.attrGet("href") or token.attrGet("src") for token in inline))
    for link in (link for link in links if "://" not in link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
