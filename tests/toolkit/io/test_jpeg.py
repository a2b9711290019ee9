"""A JPEG that lacks only its end marker is whole. One that lacks more is an error."""

import io
import re

import numpy as np
import pytest
from PIL import Image

from patterns import pattern
from portion_toolkit.errors import InputError
from portion_toolkit.io.photo import check_photo, load_photo, load_upright

SIZE = (32, 24)
KINDS = {
    "baseline": ("RGB", {}),
    "optimised": ("RGB", {"optimize": True, "subsampling": 0}),
    "progressive": ("RGB", {"progressive": True}),
    "restarts": ("RGB", {"restart_marker_rows": 1}),
    "progressive with restarts": ("RGB", {"progressive": True, "restart_marker_rows": 2}),
    "grey": ("L", {}),
    "CMYK": ("CMYK", {}),
    "with a thumbnail's markers": ("RGB", {"comment": b"\xff\xd8\xff\xda\0\x08\xff\xd9"}),
}


@pytest.fixture(params=KINDS)
def whole(request):
    mode, options = KINDS[request.param]
    grain = np.random.default_rng(0).integers(0, 64, (100, 140, 3), np.uint8)
    Image.fromarray(pattern(140, 100) // 2 + grain).convert(mode).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize("ending", [b"", b"\xff", bytes(3)])
def test_it_needs_no_end_marker(whole, ending, tmp_path):
    (tmp_path / "whole.jpg").write_bytes(whole)
    (path := tmp_path / "unended.jpg").write_bytes(whole[:-2] + ending)
    check_photo(path)
    assert np.array_equal(load_photo(path, SIZE), load_photo(tmp_path / "whole.jpg", SIZE))
    assert load_upright(path, (140, 100)) == load_upright(tmp_path / "whole.jpg", (140, 100))


def test_it_is_truncated_wherever_else_it_ends(whole, tmp_path):
    """Also where a scan or a restart interval ends, which leaves the decoder nothing half read."""
    markers = [found.start() for found in re.finditer(rb"\xff[\xc4\xd0-\xd7\xda]", whole)]
    ends = {*range(100, len(whole) - 8, 197), len(whole) - 8, *(at + more for at in markers for more in (0, 2, 7))}
    for end in sorted(ends):
        (path := tmp_path / f"{end}.jpg").write_bytes(whole[:end])
        for read in (check_photo, lambda path: load_photo(path, SIZE)):
            with pytest.raises(InputError, match=r"(?i)truncated|not a JPEG"):
                read(path)
