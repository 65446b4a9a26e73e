"""Sphinx settings: ``sphinx-build docs docs/_build/html``."""

project = "ridgeformula"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = project
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["outputs.css"]
exclude_patterns = ["_build"]
default_role = "py:obj"
myst_heading_anchors = 3
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]  # allows "nobs, n_dropped : int"
napoleon_use_rtype = False

# The worked analyses are run by each build. An error in one of them fails it.
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_timeout = 300
nb_execution_raise_on_error = True
nb_output_stderr = "remove"  # progress bars
