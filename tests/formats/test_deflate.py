import runpy
import sys
import zlib

import pytest

from mattekit.formats import deflate


@pytest.mark.parametrize("parts", [[], [b""], [b"a"], [b"", b"ab"], [b"abc" * 9000, b"", b"d"]])
@pytest.mark.parametrize("has_isal", [True, False])
def test_parts_form_one_zlib_stream(monkeypatch, parts, has_isal):
    if not has_isal:
        monkeypatch.setitem(sys.modules, "isal", None)
    compress_chunks = runpy.run_path(deflate.__file__)["compress_chunks"]
    assert zlib.decompress(b"".join(compress_chunks(parts))) == b"".join(parts)
