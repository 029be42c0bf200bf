"""Sphinx's settings for the API reference, which `make docs` builds."""

project = "Foldwise"
html_title = "Foldwise API"
html_theme = "furo"
html_show_copyright = False
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
napoleon_use_ivar = True
autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, BaseException, tuple",
    # scikit-learn adds these to every estimator.
    "exclude-members": "set_fit_request, set_predict_request, set_predict_proba_request, "
    "set_score_request, get_metadata_routing",
}
