"""The manual's recipes are the code that `make integrations` runs."""

import re

import pytest

from integrations.cases import all_cases
from tests.docs.blocks import PAGES, ROOT

MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES)
RECIPES = re.findall(r"^```\w+ (integrations/\S+)\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)


def unindented(text):
    return "\n".join(line.strip() for line in text.strip().splitlines())


@pytest.mark.parametrize(("file", "recipe"), RECIPES, ids=[file for file, _ in RECIPES])
def test_a_recipe_is_part_of_its_file(file, recipe):
    source = unindented((ROOT / file).read_text("utf-8"))
    for paragraph in recipe.split("\n\n"):
        assert unindented(paragraph) in source


@pytest.mark.parametrize("name", sorted({case.folder.name for case in all_cases()}))
def test_an_integration_has_a_recipe_and_a_row_with_its_pinned_versions(name):
    assert any(file.startswith(f"integrations/{name}/") for file, _ in RECIPES)
    row = re.search(rf"^\|.*integrations/{name}/?\).*", MANUAL, re.MULTILINE)
    assert row, "no table row links to its folder"
    folder = ROOT / "integrations" / name
    pins = next(f for f in (folder / "requirements.txt", folder / "package.json") if f.exists())
    version = re.compile(r"\d+\.\d+[\w.]*\w|\d+\.\d")
    named = set(version.findall(row[0]))
    assert named
    assert named <= set(version.findall(pins.read_text("utf-8")))
