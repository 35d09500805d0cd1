"""Batches: listing inputs, naming outputs, the manifest, reruns and `cutout_files`."""
