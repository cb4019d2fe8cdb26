"""The docs' recipes, so that tests run them as they stand."""

import re
import runpy
import tempfile
from pathlib import Path

from tests.support import ROOT

_PAGE = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")


def recipe(heading, language="python"):
    section = _PAGE.split(f"\n## {heading}\n")[1].partition("\n## ")[0]
    return re.search(rf"^```{language}\n(.*?)^```$", section, re.DOTALL | re.MULTILINE)[1]


def run_recipe(heading, base_url):
    """From a file, since smolagents reads a tool's source. Returns the recipe's variables."""
    code = recipe(heading).replace("http://127.0.0.1:8080/v1", base_url)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "recipe.py")
        path.write_text(code.replace("http://127.0.0.1:11434", base_url.removesuffix("/v1")), encoding="utf-8")
        return runpy.run_path(str(path))
