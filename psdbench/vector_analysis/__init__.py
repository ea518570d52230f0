"""Bayesian vector analysis (Gershman, Tenenbaum and Jäkel, 2016): motion trees of dot displays."""

from .model import Display, Params, Tree, component_fields, log_likelihood, log_prior
from .search import Analysis, analyse
from .tracks import read_display

__all__ = [
    "Analysis",
    "Display",
    "Params",
    "Tree",
    "analyse",
    "component_fields",
    "log_likelihood",
    "log_prior",
    "read_display",
]
