"""The book's Sphinx extension: the `benchmark` directive, and hooks that adjust pages, search and docstrings."""

import json
import re
import unicodedata
from base64 import b64decode
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

import nbformat
from docutils import nodes
from docutils.statemachine import StringList
from explorer_data import build_explorer_data
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from qdlib.report import benchmarks

NO_WRAP_PATTERN = re.compile(r"(\S*\de[-+]\d\S*|\bkrr-\w+)")
PARAMETERS_OPENING_HTML = '<details class="rerun"><summary>Run this chapter with other parameters</summary>'


class BenchmarkDirective(SphinxDirective):
    """`{benchmark} SECTION` in a Markdown page renders book/measured/SECTION.json."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        section = self.arguments[0]
        self.env.note_dependency(str(benchmarks.MEASUREMENTS_DIRECTORY / f"{section}.json"))
        self.env.note_dependency(benchmarks.__file__)
        markdown = benchmarks.format_measurements(section, benchmarks.load_measurements(section))
        container = nodes.container()
        self.state.nested_parse(StringList(markdown.splitlines()), self.content_offset, container)
        return container.children


def _match_class(name: str) -> Callable[[nodes.Node], bool]:
    """A predicate that selects the elements with the CSS class `name`."""
    return lambda node: isinstance(node, nodes.Element) and name in node["classes"]


def _write_explorer_data(app: Sphinx) -> None:
    """Write the explorer's data before the pages, so that their link to it carries its checksum."""
    if app.builder.format != "html":
        return
    static_directory = Path(app.outdir, "_static")
    static_directory.mkdir(parents=True, exist_ok=True)
    text = json.dumps(build_explorer_data(), separators=(",", ":"))
    (static_directory / "explorer-data.js").write_text(f"const EXPLORER_DATA = {text};")


def _filter_scripts(app: Sphinx, page: str, template: str, context: dict, doctree: nodes.document | None) -> None:
    """Load the explorer's scripts on its page only, and Thebe's on none."""

    def is_required(script: Any) -> bool:
        # The theme includes Thebe's scripts twice, which throws on every page; nothing here uses them.
        if "thebe" in f"{script.filename} {script.attributes.get('body', '')}".lower():
            return False
        return page == "book/explorer" or "explorer" not in str(script.filename)

    context["script_files"][:] = filter(is_required, context["script_files"])


def _prevent_line_breaks(app: Sphinx, doctree: nodes.document) -> None:
    """Stop a browser from breaking 1e-04 at its minus sign, and krr-g at its hyphen."""
    for paragraph in doctree.findall(nodes.paragraph):
        children = []
        for child in paragraph:
            if not isinstance(child, nodes.Text):
                children.append(child)
                continue
            for index, part in enumerate(NO_WRAP_PATTERN.split(child)):
                is_match = index % 2 == 1
                children.append(nodes.inline(part, part, classes=["unbroken"]) if is_match else nodes.Text(part))
        paragraph[:] = children


def _collapse_parameters(app: Sphinx, doctree: nodes.document) -> None:
    """Collapse everything from "Rerun this chapter" to the parameter cell, and the hidden imports that follow it."""
    for cell in list(doctree.findall(_match_class("tag_parameters"))):
        section = cell.parent
        end = section.index(cell) + 1
        start = next((i for i in range(end) if section[i].astext().startswith("Rerun this chapter")), end - 1)
        if end < len(section):
            next_cell = section[end]
            if _match_class("tag_hide-input")(next_cell) and not next_cell.next_node(_match_class("cell_output")):
                end += 1
        section[start:end] = [nodes.container("", *section[start:end], classes=["rerun"])]
        section.insert(start + 1, nodes.raw("", "</details>", format="html"))
        section.insert(start, nodes.raw("", PARAMETERS_OPENING_HTML, format="html"))


def _configure_search_index(app: Sphinx) -> None:
    """Index neither collapsed code nor TeX, and index Matérn as Matern too."""
    if app.builder.format != "html":
        return
    index_page = app.builder.index_page

    def index_visible_text(name: str, doctree: nodes.document, title: str) -> None:
        visible = doctree.deepcopy()
        hidden_nodes = [
            *visible.findall(nodes.math),
            *visible.findall(nodes.math_block),
            *visible.findall(_match_class("rerun")),
        ]
        for cell in visible.findall(_match_class("tag_hide-input")):
            hidden_nodes += cell.findall(_match_class("cell_input"))
        for node in hidden_nodes:
            node.clear()
        accented_words = " ".join(re.findall(r"\w*[À-ÿ]\w*", visible.astext()))
        visible += nodes.Text(unicodedata.normalize("NFD", accented_words).encode("ascii", "ignore").decode())
        index_page(name, visible, title)

    app.builder.index_page = index_visible_text


def _add_alt_text(app: Sphinx, doctree: nodes.document) -> None:
    """Give each figure the alt text in its notebook's metadata. MyST-NB drops it, and names the file by its hash."""
    source = Path(app.env.doc2path(app.env.docname))
    if source.suffix != ".ipynb":
        return
    alt_text_by_hash = {}
    for cell in nbformat.read(source, 4).cells:
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}):
                image_hash = sha256(b64decode(output.data["image/png"])).hexdigest()
                alt_text_by_hash[image_hash] = output.metadata["image/png"].get("alt")
    for image in doctree.findall(nodes.image):
        alt_text = alt_text_by_hash.get(Path(image["uri"]).stem)
        if alt_text:
            image["alt"] = alt_text


def _fix_docstring_markup(app: Sphinx, what: str, name: str, obj: Any, options: Any, lines: list[str]) -> None:
    """Correct two details of the reStructuredText in `lines`, after Napoleon has converted them."""
    for index, line in enumerate(lines):
        # Napoleon relies on smart dashes, which the book disables for the sake of --options.
        line = line.replace(" -- ", " – ")
        # The initial that starts a reference, as in "R. Roy", would start an enumerated list.
        lines[index] = re.sub(r"^(\s*(?:[-*] )?[A-Z])\. ", r"\1\\. ", line)


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the extension; Sphinx requires this name."""
    app.add_directive("benchmark", BenchmarkDirective)
    for script in "book.js", "snippets.js", "explorer-data.js", "explorer.js":
        app.add_js_file(script, loading_method="defer")
    app.add_css_file("book.css")
    for hook in _prevent_line_breaks, _collapse_parameters, _add_alt_text:
        app.connect("doctree-read", hook)
    app.connect("autodoc-process-docstring", _fix_docstring_markup, priority=900)
    app.connect("builder-inited", _configure_search_index)
    app.connect("builder-inited", _write_explorer_data)
    app.connect("html-page-context", _filter_scripts, priority=900)
    return {"parallel_read_safe": True}
