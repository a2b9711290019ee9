"""Labelled scenes, rendered with Mitsuba. Lengths are in cm here, so that volumes are in mL."""

from portion_toolkit.rendering.dataset import render

__all__ = ["render"]
