"""The JSON metadata file that identifies a directory of renders, labels or shards."""

import json
from pathlib import Path
from typing import Any

from ..errors import IntrinsicError


def read_record(path: Path, required_key: str = "seed") -> dict[str, Any] | None:
    """Return None unless `path` is a JSON object with the keys "format" and `required_key`."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    if not isinstance(record, dict) or not {"format", required_key} <= record.keys():
        return None
    if record["format"] != 1:
        raise IntrinsicError(f"{path} is of format {record['format']}; upgrade caffe-intrinsic")
    return record
