"""A module for each format that a summary renders in."""
