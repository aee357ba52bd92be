title: qdlib
author: The qdlib maintainers
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [".*", "_build", "runs", "**/.ipynb_checkpoints", "notebooks/*.py"]
execute:
  execute_notebooks: "off"
parse:
  myst_enable_extensions: [colon_fence, dollarmath]
sphinx:
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon, sphinx_click, sphinx-mathjax-offline]
  local_extensions:
    book_extension: tools
  config:
    html_static_path: [book/_static]
    html_context:
      default_mode: auto
    html_theme_options:
      navbar_persistent: []
    nb_render_markdown_format: myst
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    myst_heading_anchors: 3
    smartquotes_action: qe  # no dashes, which would spoil --options
    default_role: code
    autodoc_preserve_defaults: true
    autodoc_typehints: none
    autodoc_member_order: bysource
    add_module_names: false
    # Napoleon reads "text: text" on the first line of a property's docstring as "type: description"; avoid that colon.
    napoleon_google_docstring: false
    # The rest keeps types as plain text. As cross-references, such as to "ndarray", they would fail a nitpicky build.
    napoleon_use_param: false
    napoleon_use_keyword: false
    napoleon_use_rtype: false
    napoleon_custom_sections: [[Attributes, params_style], [Raises, params_style]]
