"""Formulas, frames and arrays in; checked numbers, names and terms out."""

from robustsparse.data.build import build_design
from robustsparse.data.design import Design
from robustsparse.data.formula.reading import Formula
from robustsparse.data.layout import Layout
from robustsparse.data.recipe import NewRows, Recipe

__all__ = ["Design", "Formula", "Layout", "NewRows", "Recipe", "build_design"]
