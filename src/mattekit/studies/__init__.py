"""The papers' controlled comparisons, as grids of recipes."""

from mattekit.studies import composition, portraits

STUDIES = composition.STUDIES | portraits.STUDIES
