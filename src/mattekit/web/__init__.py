"""The web page and its API. It needs the [web] extra."""
