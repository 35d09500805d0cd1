"""Errors, validation, atomic files, locks, manifests and threads."""
