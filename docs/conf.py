"""Settings for the manual's site: ``make docs``."""

from robustsparse import __version__

project = "robustsparse"
release = __version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "code"
# The generated tables have no titles; pages take them in with {include}.
exclude_patterns = ["figures"]

autodoc_default_options = {"members": True}
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_param = False  # Types such as "array of shape (n,)" are prose, not links.

html_theme = "furo"
html_title = f"{project} {release}"
