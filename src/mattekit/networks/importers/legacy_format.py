"""Repackages checkpoints from before PyTorch 1.6, since `weights_only` loads only zip archives.

Such a file is five pickles (three headers, the content, the storage keys) followed by the storages.
They are only disassembled here, never unpickled.
"""

import io
import pickletools
import zipfile
from typing import IO, Any

# Bytes per item, by storage class. The other real types have 1.
_ITEM_SIZES = {"Double": 8, "Long": 8, "Float": 4, "Int": 4, "Half": 2, "BFloat16": 2, "Short": 2}


def convert_to_zip(data: bytes) -> IO[bytes]:
    """Returns the zip archive that is equivalent to the legacy checkpoint `data`."""
    file = io.BytesIO(data)
    *_, content, keys = (list(pickletools.genops(file)) for _ in range(5))
    pickle, item_sizes = _rewrite_storage_ids(data, content)
    with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
        archive.writestr("archive/version", "3")
        archive.writestr("archive/data.pkl", pickle)
        for key in (argument for _, argument, _ in keys if isinstance(argument, str)):
            item_count = int.from_bytes(file.read(8), "little")
            archive.writestr(f"archive/data/{key}", file.read(item_count * item_sizes[key]))
    output.seek(0)
    return output


def _rewrite_storage_ids(data: bytes, operations: list[Any]) -> tuple[bytes, dict[str, int]]:
    """Returns the pickle without the last field of each storage ID, and each key's item size."""
    pickle = bytearray(data[(start := operations[0][2]) : operations[-1][2] + 1])
    values: list[tuple[Any, int]] = []
    memo, item_sizes, removed_count = {}, {}, 0
    for opcode, argument, position in operations:
        if opcode.name.endswith("BINPUT"):
            memo[argument] = values[-1][0]
        elif opcode.name == "BINPERSID":  # ("storage", class, key, device, size, None), then TUPLE
            (storage_class, _), (key, _), _, _, (_, none_position), _ = values[-6:]
            name = storage_class.removeprefix("torch ").removesuffix("Storage")
            item_sizes[key] = _ITEM_SIZES.get(name, 1)
            del pickle[none_position - start - removed_count]
            removed_count += 1
        else:
            values.append((memo[argument] if opcode.name.endswith("GET") else argument, position))
    return bytes(pickle), item_sizes
