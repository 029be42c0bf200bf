"""Sphinx's settings for the API reference, which `make docs` builds."""

from typing import Any

from sphinx.application import Sphinx

project = "Foldwise"
html_title = "Foldwise API"
html_theme = "furo"
html_show_copyright = False
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
toc_object_entries_show_parents = "hide"
napoleon_use_ivar = True
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # NumPy's ArrayLike alone would be spelt out over three lines


def skip_tuple_fields(app: Sphinx, what: str, name: str, member: Any, *_: Any) -> bool | None:
    """A named tuple's docstring describes its fields, whose own say only their position."""
    return (member.__doc__ or "").startswith("Alias for field number") or None


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", skip_tuple_fields)
