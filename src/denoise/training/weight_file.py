"""Writes the weight file format of `docs/file-formats.md`."""

import json
import struct
import zlib
from pathlib import Path

import torch
from torch import Tensor


def save_arrays(path: Path, kind: str, arrays: dict[str, Tensor]) -> None:
    """Stores each vector or matrix of `arrays` as `f16`."""
    matrices = {name: torch.atleast_2d(array.detach().cpu()) for name, array in arrays.items()}
    entries = [
        {"name": name, "precision": "f16", "rows": matrix.shape[0], "columns": matrix.shape[1]}
        for name, matrix in matrices.items()
    ]
    header = json.dumps({"kind": kind, "text": {}, "arrays": entries}, separators=(",", ":")).encode()
    contents = b"ADALINE\0" + struct.pack("<II", 1, len(header)) + header
    contents += b"".join(matrix.numpy().astype("<f2").tobytes() for matrix in matrices.values())
    partial_path = path.with_name(path.name + ".partial")
    partial_path.write_bytes(contents + struct.pack("<I", zlib.crc32(contents)))
    partial_path.replace(path)


def load_arrays(path: Path) -> dict[str, Tensor]:
    """Reads a file that `save_arrays` wrote. A matrix of one row becomes a vector."""
    contents = bytearray(path.read_bytes())
    offset = 16 + struct.unpack_from("<I", contents, 12)[0]
    arrays = {}
    for entry in json.loads(contents[16:offset])["arrays"]:
        byte_count = 2 * entry["rows"] * entry["columns"]
        values = torch.frombuffer(contents[offset : offset + byte_count], dtype=torch.float16)
        arrays[entry["name"]] = values.view(entry["rows"], -1).squeeze(0).float()
        offset += byte_count
    return arrays
