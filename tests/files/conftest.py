from pathlib import Path

import pytest

from partwise.errors import PartwiseError
from partwise.files.meshes import read_shape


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
