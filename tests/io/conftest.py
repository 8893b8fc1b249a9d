import io
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from partwise.errors import PartwiseError
from partwise.io.loading import read_shape


@pytest.fixture
def write(tmp_path):
    """Write text or bytes under a relative name, and give its path."""

    def write(name: str, content: str | bytes) -> Path:
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def refusal():
    """Why a file is refused, having checked that it is one line that starts with the file."""

    def refusal(path: Path, read=read_shape) -> str:
        with pytest.raises(PartwiseError) as caught:
            read(path)
        assert str(caught.value).startswith(f"{path}: ")
        assert "\n" not in str(caught.value)
        return str(caught.value).removeprefix(f"{path}: ")

    return refusal


@pytest.fixture(scope="session")
def sample():
    """The text of a file that uses most of its format."""
    return lambda name: (Path(__file__).with_name("samples") / name).read_text()


@pytest.fixture(scope="session")
def png():
    Image.new("RGB", (1, 1), "brown").save(file := io.BytesIO(), "png")
    return file.getvalue()


@pytest.fixture(scope="session")
def as_3mf():
    """The archive of a root model and any other parts."""

    def as_3mf(model: str | bytes, parts: dict | None = None) -> bytes:
        kind = "http://schemas.microsoft.com/3dmanufacturing/2013/01/3dmodel"
        link = f'<Relationship Target="/3D/Main.model" Type="{kind}"/>'
        members = {"_rels/.rels": f"<Relationships>{link}</Relationships>", "3D/main.model": model, **(parts or {})}
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return file.getvalue()

    return as_3mf


@pytest.fixture(scope="session")
def as_pcd():
    """Four points in two rows, with padding, normals and a colour packed in a float."""

    def as_pcd(encoding: str, points, normals, colours) -> bytes:
        packed = (np.array(colours) @ [1 << 16, 1 << 8, 1]).astype("<u4").view("<f4")
        fields = [*np.array(points, "<f8").T, np.zeros((4, 2), "u1"), *np.array(normals, "<f4").T, packed]
        header = (
            "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z _ normal_x normal_y normal_z rgb\nSIZE 8 8 8 1 4 4 4 4\n"
            f"TYPE F F F U F F F F\nCOUNT 1 1 1 2 1 1 1 1\nWIDTH 2\nHEIGHT 2\nPOINTS 4\nDATA {encoding}\n"
        ).encode()
        if encoding == "ascii":
            return header + "".join(" ".join(map(str, row)) + "\n" for row in np.column_stack(fields)).encode()
        if encoding == "binary":
            return header + b"".join(field[i].tobytes() for i in range(4) for field in fields) + bytes(100)
        block = b"".join(field.tobytes() for field in fields)
        packed_block = pytest.importorskip("lzf").compress(block, 2 * len(block))
        return header + struct.pack("<II", len(packed_block), len(block)) + packed_block

    return as_pcd


@pytest.fixture(scope="session")
def as_las():
    def as_las(points, colours, point_format: int, compressed: bool = False) -> bytes:
        laspy = pytest.importorskip("laspy")
        survey = laspy.create(point_format=point_format)
        survey.header.offsets, survey.header.scales = np.floor(points[0]), np.full(3, 0.001)
        survey.x, survey.y, survey.z = np.array(points).T
        survey.red, survey.green, survey.blue = np.array(colours).T
        survey.write(file := io.BytesIO(), do_compress=compressed, laz_backend=laspy.LazBackend.Lazrs)
        return file.getvalue()

    return as_las
