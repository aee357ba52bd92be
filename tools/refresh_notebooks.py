"""Rebuilds each executed .ipynb from its .py source, and the README's figure and findings from the front page."""

import base64
import html
import posixpath
import re
import sys
import tempfile
from pathlib import Path

import jupytext
import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
HEADLINE_PATH = "book/headline.png"
RELATIVE_LINK = re.compile(r"(?<=\]\()[^:()]+(?=\))")
GENERATED_BLOCK = re.compile(r"(?<=<!-- results -->).*(?=<!-- end -->)", re.DOTALL)
KERNELSPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}


def refresh_notebook(source_path):
    """Execute the .py notebook at `source_path`, write the .ipynb beside it, and return the notebook."""
    notebook = jupytext.read(source_path)
    with tempfile.TemporaryDirectory() as working_directory:
        resources = {"metadata": {"path": working_directory}}
        NotebookClient(notebook, kernel_name="python3", record_timing=False, resources=resources).execute()
        if Path(working_directory, "qdlib-results").exists():
            raise SystemExit(f"{source_path.name} needs results that are not in book/results: run `make study` first")
    notebook.metadata = {"kernelspec": KERNELSPEC, "language_info": {"name": "python", "pygments_lexer": "ipython3"}}
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
    nbformat.write(notebook, source_path.with_suffix(".ipynb"))
    return notebook


def build_readme_block(front_page):
    """Return the figure and the outputs tagged `readme` of the notebook `front_page`, with links relative to ROOT."""
    paragraphs = []
    for cell in front_page.cells:
        tags = cell.metadata.get("tags", [])
        for output in cell.get("outputs", []):
            if "headline" in tags and "image/png" in output.data:
                image = output.metadata["image/png"]
                alt_text = html.escape(image["alt"])
                paragraphs.append(f'<img src="{HEADLINE_PATH}" width="{image["width"]}" alt="{alt_text}">')
            elif "readme" in tags and "text/markdown" in output.data:
                text = output.data["text/markdown"]
                paragraphs.append(RELATIVE_LINK.sub(lambda link: posixpath.normpath(f"notebooks/{link[0]}"), text))
    return "\n\n".join(paragraphs)


def update_readme(front_page):
    """Write the figure of the executed notebook `front_page`, and replace the generated block of README.md."""
    (headline_cell,) = (cell for cell in front_page.cells if "headline" in cell.metadata.get("tags", []))
    (encoded_image,) = (output.data["image/png"] for output in headline_cell.outputs if "image/png" in output.data)
    (ROOT / HEADLINE_PATH).write_bytes(base64.b64decode(encoded_image))
    readme_path = ROOT / "README.md"
    prefix, suffix = GENERATED_BLOCK.split(readme_path.read_text(encoding="utf-8"))
    readme_path.write_text(f"{prefix}\n{build_readme_block(front_page)}\n{suffix}", encoding="utf-8")


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        print(path, flush=True)
        executed_notebook = refresh_notebook(path)
        if path.stem == "index":
            update_readme(executed_notebook)
