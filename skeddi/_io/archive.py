"""A tree of JSON values and arrays, as a zip of `model.json` and `.npy` files."""

import hashlib
import io
import json
import math
import os
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from skeddi._utils.state import FORMAT_VERSION, ModelFileError, check_version

MAX_BYTES = 2 * 1024**3  # of a file, and of its contents unpacked
MAX_JSON_BYTES = 64 * 1024**2
MANIFEST = "model.json"
_DTYPES = ("<f4", "<f8", "|i1", "<i2", "<i4", "<i8", "|b1")


def _digest(tree: Any, arrays: list[bytes]) -> str:
    digest = hashlib.sha256(json.dumps(tree, sort_keys=True).encode())
    for content in arrays:
        digest.update(content)
    return digest.hexdigest()


def write(tree: Any, path: Path) -> None:
    """Replace `path` in one step, so that a failure leaves an earlier file whole."""
    arrays: list[bytes] = []

    def set_aside(array: np.ndarray) -> dict[str, int]:
        buffer = io.BytesIO()
        little_endian = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        npy.write_array(buffer, little_endian, version=(1, 0), allow_pickle=False)
        arrays.append(buffer.getvalue())
        return {"npy": len(arrays) - 1}

    tree = json.loads(json.dumps(tree, default=set_aside, allow_nan=False))
    manifest = {"format": FORMAT_VERSION, "sha256": _digest(tree, arrays), "estimator": tree}
    members = {MANIFEST: json.dumps(manifest).encode()}
    members |= {f"{i}.npy": content for i, content in enumerate(arrays)}
    if sum(map(len, members.values())) > MAX_BYTES or len(members[MANIFEST]) > MAX_JSON_BYTES:
        raise ValueError(f"The model is too large to save: {_limits()} Use joblib.dump.")

    path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: its folder does not exist.")
    draft = path.with_name(f".skeddi-{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                for name, content in members.items():
                    archive.writestr(zipfile.ZipInfo(name), content)
            file.flush()
            os.fsync(file.fileno())
        if path.is_file():
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _limits() -> str:
    return f"the limit is {MAX_BYTES:,} bytes, of which {MAX_JSON_BYTES:,} may be JSON."


def read(file: IO[bytes]) -> Any:
    """The tree. Damage may also surface as any error of zipfile, json or NumPy."""
    if file.seek(0, os.SEEK_END) > MAX_BYTES:
        raise ModelFileError(f"The model file is too large: {_limits()}")
    if not zipfile.is_zipfile(file):
        file.seek(0)
        if b"PK\x03\x04".startswith(file.read(4)):
            raise ModelFileError("The model file is truncated or corrupt: its end is missing.")
        raise ModelFileError(
            "The file is corrupt, or is not one that skeddi.save wrote. Open a pickle that you "
            "trust with joblib.load."
        )
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        unpacked = sum(member.file_size for member in members)
        if unpacked > MAX_BYTES or archive.getinfo(MANIFEST).file_size > MAX_JSON_BYTES:
            raise ModelFileError(f"The model file is too large when unpacked: {_limits()}")
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
            raise ModelFileError("The model file is corrupt: it uses an unknown compression.")
        with archive.open(MANIFEST) as stream:
            manifest = json.loads(stream.read(archive.getinfo(MANIFEST).file_size))
        check_version(manifest["format"])
        stored = [_read_array(archive, f"{i}.npy") for i in range(len(members) - 1)]
    if _digest(manifest["estimator"], [content for content, _ in stored]) != manifest["sha256"]:
        raise ModelFileError("The model file is corrupt: its checksum does not match its contents.")

    def put_back(node: dict[str, Any]) -> Any:
        return stored[node["npy"]][1] if node.keys() == {"npy"} else node

    return json.loads(json.dumps(manifest["estimator"]), object_hook=put_back)


def _read_array(archive: zipfile.ZipFile, name: str) -> tuple[bytes, np.ndarray]:
    """Check the header against the member's size first, so that it cannot ask for memory."""
    size = archive.getinfo(name).file_size
    with archive.open(name) as stream:
        npy.read_magic(stream)
        shape, fortran_order, dtype = npy.read_array_header_1_0(stream)
        start = stream.tell()
        sound = dtype.str in _DTYPES and not fortran_order and min(shape, default=0) >= 0
        if not sound or start + math.prod(shape) * dtype.itemsize != size:
            raise ModelFileError(f"The model file is corrupt: {name} has a wrong type or shape.")
        stream.seek(0)
        content = stream.read(size)
    return content, np.frombuffer(content, dtype, offset=start).reshape(shape)
