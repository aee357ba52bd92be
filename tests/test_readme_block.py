from nbformat.v4 import new_code_cell, new_notebook, new_output

from tools.refresh_notebooks import build_readme_block


def create_cell(tag, data, **metadata):
    return new_code_cell(metadata={"tags": [tag]}, outputs=[new_output("display_data", data, metadata=metadata)])


def test_readme_block_has_the_tagged_outputs_with_rewritten_links():
    links = "[a](data.ipynb), [b](../book/guide.md#limits), [c](https://arxiv.org/abs/2207.02417)"
    cells = [
        create_cell("headline", {"image/png": ""}, **{"image/png": {"width": 500, "alt": 'A "band"'}}),
        create_cell("other", {"text/markdown": "Not this."}),
        create_cell("readme", {"text/markdown": links}),
    ]
    assert build_readme_block(new_notebook(cells=cells)).split("\n\n") == [
        '<img src="book/headline.png" width="500" alt="A &quot;band&quot;">',
        "[a](notebooks/data.ipynb), [b](book/guide.md#limits), [c](https://arxiv.org/abs/2207.02417)",
    ]
