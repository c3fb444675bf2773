"""run.json: the metadata that reproduces a run, and its differences between two runs."""

import hashlib
import json
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict
from tqdm import tqdm

from .. import __version__
from ..formats import prototxt
from ..formats.schema import Message
from ..system.output_manifest import compute_checksum
from .config import TrainingConfig
from .data_sources import DataSource

RunMetadata = dict[str, Any]
METADATA_FILE = "run.json"
LIBRARIES = ("numpy", "torch", "cv2", "scipy", "h5py", "OpenEXR", "google.protobuf")
# Solver fields with these prefixes set paths, logging and snapshots, and do not affect the weights.
_IGNORED_SOLVER_PREFIXES = tuple(
    "net train_net test_ snapshot display average_loss debug_info solver_mode device_id".split()
)


def _compute_sha256(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def _hash_net(net: Message) -> str:
    net = deepcopy(net)
    for layer in net.layer:
        if layer.HasField("hdf5_data_param"):
            layer.hdf5_data_param.ClearField("source")
    return _compute_sha256(prototxt.format_message(net))


def _serialise_solver(solver: Message) -> RunMetadata:
    fields = MessageToDict(solver, preserving_proto_field_name=True)
    return {k: v for k, v in fields.items() if not k.startswith(_IGNORED_SOLVER_PREFIXES)}


def _describe_data_source(data_source: DataSource) -> RunMetadata:
    """Identify the data by checksum, so that its path may change."""
    files = data_source.list_files()
    with ThreadPoolExecutor(4) as pool:
        hashes = tqdm(
            pool.map(compute_checksum, files), "checksum", len(files), leave=False, delay=3
        )
        return {
            "files": len(files),
            "checksum": _compute_sha256("".join(hashes)),
            **data_source.serialise_settings(),
        }


def _get_commit() -> str | None:
    """Return the git commit of this checkout, or the one that setup.py recorded."""
    package = Path(__file__).parents[1]
    with suppress(OSError, subprocess.CalledProcessError):
        if (package.parent / ".git").exists():
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return subprocess.check_output(
                command, cwd=package, text=True, stderr=subprocess.DEVNULL
            ).strip()
        return (package / "COMMIT").read_text().strip()
    return None


def _get_software_versions() -> RunMetadata:
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in LIBRARIES}
    return {
        "caffe-intrinsic": __version__,
        "commit": _get_commit(),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
    } | {name: version for name, version in versions.items() if version}


def build_metadata(config: TrainingConfig) -> RunMetadata:
    """Return the metadata of a run that has not started."""
    options = config.options
    data_sources = config.train.data_sources
    metadata = {
        "format": 1,
        "engine": options.engine,
        "bfloat16": options.bfloat16,
        "data": "; ".join(data_source.describe() for data_source in data_sources),
        "feeds": [_describe_data_source(data_source) for data_source in data_sources],
        "net_sha256": _hash_net(config.train.net),
        "starting_weights": options.weights and "/".join(options.weights.absolute().parts[-2:]),
        "starting_weights_sha256": options.weights
        and _compute_sha256(options.weights.read_bytes()),
        "solver": _serialise_solver(config.solver),
    }
    return dict(json.loads(json.dumps(metadata)))  # as it will be read back


def read_metadata(directory: Path) -> RunMetadata | None:
    """Return None if `directory` has no valid run.json."""
    try:
        metadata: RunMetadata = json.loads((directory / METADATA_FILE).read_bytes())
        if metadata["format"] != 1 or "engine" not in metadata:
            return None
        if "solver" not in metadata:  # early releases store these only in the prototxt copies
            text = prototxt.read_text(path := directory / "solver.prototxt")
            metadata["solver"] = _serialise_solver(
                prototxt.parse_message(text, "SolverParameter", path, strict=False)
            )
            metadata["net_sha256"] = _hash_net(
                prototxt.read_net(directory / "train_val.prototxt", False)
            )
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None
    return metadata


def _list_differences(stored: RunMetadata, current: RunMetadata) -> list[str]:
    return [
        f"{name} {current.get(name, 'unset')} instead of {stored.get(name, 'unset')}"
        for name in sorted(stored | current)
        if stored.get(name) != current.get(name)
    ]


def list_solver_changes(stored: RunMetadata, current: RunMetadata) -> list[str]:
    """Describe each changed solver field except max_iter, which is raised to extend a run."""
    return _list_differences(
        *(metadata["solver"] | {"max_iter": 0} for metadata in (stored, current))
    )


def list_input_changes(stored: RunMetadata, current: RunMetadata) -> list[str]:
    """Describe changes to the net, the starting weights and the data."""
    stored = current | stored  # what was not recorded cannot be compared
    changes = []
    if stored["net_sha256"] != current["net_sha256"]:
        changes.append("another net")
    if current["starting_weights_sha256"] not in (None, stored["starting_weights_sha256"]):
        changes.append("other starting weights")
    if stored["data"] != current["data"]:
        changes.append(f"other data ({current['data']} instead of {stored['data']})")
    elif stored["feeds"] != current["feeds"]:
        pairs = zip(stored["feeds"], current["feeds"], strict=True)
        names = {
            name
            for stored_source, current_source in pairs
            for name in stored_source | current_source
            if stored_source.get(name) != current_source.get(name)
        }
        changes.append(f"other data (by its {', '.join(sorted(names))})")
    return changes


def format_metadata(
    stored: RunMetadata | None, current: RunMetadata, config: TrainingConfig, iteration: int
) -> str:
    """Return run.json with this start appended. Call it after the engine's libraries are loaded."""
    start = {
        "iteration": iteration,
        "engine": config.options.engine,
        "bfloat16": config.options.bfloat16,
        "device": "cpu" if config.options.gpu is None else "gpu",
        "echo": config.options.echo,
        "processes": int(os.environ.get("WORLD_SIZE", 1)),
        "seed": config.seed,
        "solver": current["solver"],
        "software": _get_software_versions(),
    }
    merged = current | (stored or {})
    metadata = merged | {name: start[name] for name in ("engine", "bfloat16", "solver")}
    return json.dumps(metadata | {"starts": [*merged.get("starts", ()), start]}, indent=1) + "\n"
