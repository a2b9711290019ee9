"""Files past the limits are refused in a process that has little memory and processor time to spend."""

import io
import json
import struct
import subprocess
import sys
import zipfile
import zlib

import openpyxl
import pytest
import trimesh
from PIL import Image

from portion_toolkit.data.point_clouds.scan import read_scan
from portion_toolkit.errors import InputError

CAPPED = """
import json, re, resource, sys
from pathlib import Path
import trimesh
from portion_toolkit.data.point_clouds import load_cloud
from portion_toolkit.data.point_clouds.depth import read_mask
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.errors import InputError
from portion_toolkit.io.photo import load_photo

used = 1024 * int(re.search(r"VmSize:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
resource.setrlimit(resource.RLIMIT_AS, 2 * [used + 400_000_000])
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
READ = {
    "photo": lambda path: load_photo(path, (256, 192)).shape,
    "sheet": read_dataset,
    "scan": lambda path: load_cloud(Sample(photo=path, ref="", cloud=path)),
    "depth": lambda path: load_cloud(Sample(photo=path.with_name("photo-200MP.jpg"), ref="", depth=path)),
    "mask": lambda path: read_mask(path, (4, 3), (3, 4)),
}
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        print(json.dumps([path.name, str(READ[path.name.split("-")[0]](path))]))
    except InputError as error:
        print(json.dumps([path.name, str(error)]))
"""


def png(width, height, bits=8):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, bits, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(b"")) + chunk(b"IEND", b"")


def jpeg_of_200_megapixels():
    """A strip, repeated between restart markers: encoding the whole would take 800 MB."""
    Image.new("RGB", (16320, 16), "orange").save(file := io.BytesIO(), "JPEG", restart_marker_rows=1)
    strip = file.getvalue().replace(struct.pack(">BHH", 8, 16, 16320), struct.pack(">BHH", 8, 12240, 16320))
    start = strip.index(b"\xff\xda") + 14
    return strip[:start] + b"".join(strip[start:-2] + bytes([255, 0xD0 + n % 8]) for n in range(765))[:-2] + strip[-2:]


def xlsx(cells, more=None):
    book = openpyxl.Workbook()
    for place, value in cells.items():
        book.active[place] = value
    book.save(file := io.BytesIO())
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, blocks in (more or {}).items():
            with archive.open(name, "w") as part:
                part.writelines(blocks)
    return file.getvalue()


def gltf(count, copies):
    points = {"componentType": 5126, "type": "VEC3", "count": count}
    scene = {"accessors": [points], "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}]}
    return json.dumps(scene | {"nodes": copies * [{"mesh": 0}]}).encode()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
def test_a_200_megapixel_photo_works_and_what_is_past_the_limits_is_refused(tmp_path):
    ply = b"ply\nformat %s 1.0\nelement vertex %d\nproperty float x\nproperty float y\nproperty float z\nend_header\n"
    repeated = {
        "xl/more/sharedStrings.xml": [b"<si>", bytes(10**6), b"</si>"],
        "xl/more/sheet.xml": [b"<sheetData>", 1000 * b'<c r="A1" t="s"><v>0</v></c>'],
    }
    files = {
        "photo-200MP.jpg": (jpeg_of_200_megapixels(), "(192, 256, 3)"),
        "photo-wide.png": (png(20_000, 15_000), "250 megapixels"),
        "photo-wider.png": (png(10**6, 10**6), "250 megapixels"),
        "photo-thin.png": (png(1, 2 * 10**8), "65,535 a side"),
        "photo-long.webp": (10**10, "limit for such a file is 1,000 MB"),
        "depth-wide.png": (png(40_000, 30_000, 16), "250 megapixels"),
        "mask-wide.png": (png(40_000, 30_000), "250 megapixels"),
        "scan-count.ply": (ply % (b"binary_little_endian", 10**12), "20,000,000 points"),
        "scan-short.ply": (ply % (b"ascii", 10**7) + b"0 0 0\n", "cut short"),
        "scan-lines.obj": (41 * 10**6 * b"\n", "40,000,000 lines"),
        "scan-long.obj": (10**10, "1,000 MB"),
        "scan-count.gltf": (gltf(10**10, 1), "20,000,000 points"),
        "scan-copies.gltf": (gltf(10**6, 900), "20,000,000 points"),
        "sheet-long.csv": (10**10, "200 MB"),
        "sheet-rows.csv": (b"photo" + 3 * 10**6 * b"\na", "2,000,000 rows"),
        "sheet-cells.csv": (b"photo" + 31 * 10**6 * b",", "30,000,000 cells"),
        "sheet-far.xlsx": (xlsx({"A1": "photo", "XFD1048576": 1}), "row 1048576 and column 16384"),
        "sheet-bomb.xlsx": (xlsx({}, {"xl/more.xml": 201 * [bytes(10**6)]}), "unpacks to more than 200 MB"),
        "sheet-repeats.xlsx": (xlsx({}, repeated), "unpacks to more than 200 MB"),
    }
    for name, (content, _) in files.items():
        with (tmp_path / name).open("wb") as file:
            file.truncate(content) if isinstance(content, int) else file.write(content)
    done = subprocess.run([sys.executable, "-c", CAPPED, tmp_path], capture_output=True, text=True)
    for name in files:
        (tmp_path / name).unlink()
    assert done.returncode == 0, done.stderr
    answers = dict(map(json.loads, done.stdout.splitlines()))
    assert {name: answers[name] for name, (_, cause) in files.items() if cause not in answers[name]} == {}


def test_a_text_ply_that_was_cut_short_is_not_taken_for_a_smaller_food(tmp_path):
    whole = trimesh.PointCloud(trimesh.creation.icosphere(2).vertices).export(file_type="ply", encoding="ascii")
    (path := tmp_path / "scan.ply").write_bytes(whole.rstrip())
    assert len(read_scan(path).vertices) == 162
    path.write_bytes(b"\n".join(whole.splitlines()[:-60]))
    with pytest.raises(InputError, match="cut short"):
        read_scan(path)
