"""Sphinx settings, for `make docs`."""

project = "skeddi"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
default_role = "literal"
html_show_copyright = False
myst_heading_anchors = 3
numpydoc_show_class_members = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
