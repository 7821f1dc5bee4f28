"""Finds the Python blocks of the manual, and executes them."""

import ast
import inspect
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("examples/*/README.md")),
]
# A recipe names its file after the language, and `make integrations` runs it instead.
FENCE = re.compile(
    r"^( *)```(?:python|py)\b(?! integrations/).*?\n(.*?)^\1```", re.DOTALL | re.MULTILINE
)


@dataclass(frozen=True)
class Block:
    page: str
    line: int  # of the opening fence
    source: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    async def run(self, names):
        # The blank lines make a traceback point at the right line of the page.
        source = "\n" * self.line + self.source
        code = compile(source, ROOT / self.page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        result = eval(code, names)
        if inspect.iscoroutine(result):
            await result


def blocks_of(page):
    text = page.read_text("utf-8")
    for match in FENCE.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        yield Block(page.relative_to(ROOT).as_posix(), line, textwrap.dedent(match[2]))


BLOCKS = [block for page in PAGES for block in blocks_of(page)]


def find(page, text):
    """The one block of `page` that contains `text`."""
    found = [block for block in BLOCKS if block.page == page and text in block.source]
    assert len(found) == 1, f"{len(found)} blocks of {page} contain {text!r}"
    return found[0]
