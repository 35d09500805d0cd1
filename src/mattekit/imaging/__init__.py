"""Array operations: compositing, trimaps, foreground colour and framing. Reads no files."""
