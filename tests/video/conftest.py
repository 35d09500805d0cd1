import pytest

from clips import OUTPUT_OPTIONS, read_clip


@pytest.fixture
def cut_clip(cli, key_model):
    """Runs `cutout` with the colour-key model. Returns the decoded video, or stdout for PNGs."""

    def run_cutout(source, name, *options):
        options = options or OUTPUT_OPTIONS.get(name, ())
        result = cli("cutout", source, "-o", name, "--model", key_model, "--quality=fast", *options)
        assert result.code == 0, result.err
        return read_clip(name) if "." in name else result.out

    return run_cutout
