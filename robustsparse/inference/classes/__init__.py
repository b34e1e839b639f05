"""Tests of a multinomial fit's columns."""
