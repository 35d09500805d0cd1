"""From a photo to its cut-out: the request, the stages, `process_image` and `Matter`."""
