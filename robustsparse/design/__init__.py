"""Formulas, frames and arrays in; checked numbers, names and terms out."""

from robustsparse.design.build import build_design
from robustsparse.design.design import Design
from robustsparse.design.formula import Formula
from robustsparse.design.layout import Layout
from robustsparse.design.recipe import NewRows, Recipe

__all__ = ["Design", "Formula", "Layout", "NewRows", "Recipe", "build_design"]
