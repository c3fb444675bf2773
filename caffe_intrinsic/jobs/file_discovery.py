"""Expand the inputs of `decompose` into files, and assign each an output stem."""

import os
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, count
from pathlib import Path

from ..errors import IntrinsicError
from ..images.encoded_image import SOFTWARE_NAME
from ..images.file_types import IMAGE_SUFFIXES, is_video
from ..system.manifest_file import ManifestFile
from ..system.output_manifest import MANIFEST_NAME, has_label
from .result_names import SINGLE_LAYER_LABEL, get_pair_paths, parse_layer_name

METADATA_SEARCH_BYTES = 1 << 16
MAX_STEM_BYTES = 220  # bytes; leaves room for the layer and suffix within a file name's 255
MAX_REPORTED_REASONS = 8


def is_layer_file(path: Path) -> bool:
    """Recognise a layer file by its name and metadata; an NPY file by its complete pair."""
    if not (layer_name := parse_layer_name(path)):
        return False
    if layer_name.suffix == ".npy":
        pair = get_pair_paths(path.parent, layer_name.stem, layer_name.suffix)
        return all(layer_path.exists() for layer_path in pair.values())
    with suppress(OSError), path.open("rb") as file:
        head = file.read(METADATA_SEARCH_BYTES)
        file.seek(max(0, path.stat().st_size - METADATA_SEARCH_BYTES))
        return SOFTWARE_NAME.encode() in head + file.read()
    return False


def _read_path_list(path: Path) -> Iterator[Path]:
    # Bytes that are not UTF-8 stay as they are, and may well name a file.
    text = path.read_text("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise IntrinsicError(f"{path} is UTF-16 or binary; save the list as UTF-8")
    for line in text.split("\n"):
        entry = line.strip().strip('"')
        if entry and not entry.startswith("#"):
            listed_path = Path(
                os.path.expanduser(os.fsdecode(entry.encode(errors="surrogateescape")))
            )
            yield (
                path.parent / listed_path
                if os.path.exists(path.parent / listed_path)
                else listed_path
            )


def _get_skip_reason(entry: Path, manifest: ManifestFile) -> str | None:
    if entry.name.startswith("."):
        return "hidden"
    if not entry.is_file():
        return "subdirectory" if entry.is_dir() else "broken link or device"
    if entry.suffix.lower() not in IMAGE_SUFFIXES and not is_video(entry):
        return entry.suffix.lower() or "without an extension"
    is_result = is_layer_file(entry) or has_label(manifest, entry, SINGLE_LAYER_LABEL)
    return "earlier result" if is_result else None


def _scan_directory(
    root: Path, excluded_directories: Iterable[Path], recursive: bool
) -> Iterator[tuple[Path, str | None]]:
    """Yield each entry of `root` with its skip reason. No directory is visited twice."""
    visited = {os.path.realpath(path) for path in (root, *excluded_directories)}
    pending = deque([root])
    while pending:
        directory = pending.popleft()
        manifest = ManifestFile(directory)
        for entry in sorted(directory.iterdir()):
            reason = _get_skip_reason(entry, manifest)
            if reason != "subdirectory":
                yield entry, reason
            elif (real_path := os.path.realpath(entry)) in visited:
                continue
            elif not recursive:
                yield entry, reason
            elif not os.access(entry, os.R_OK | os.X_OK):
                yield entry, "unreadable subdirectory"
            else:
                visited.add(real_path)
                pending.append(entry)


def _format_skipped_summary(skip_reasons: Counter[str]) -> str:
    counts = [f"{reason} ({total})" for reason, total in skip_reasons.most_common()]
    counts[MAX_REPORTED_REASONS:] = ["others"] * (len(counts) > MAX_REPORTED_REASONS)
    return f"Passed over {skip_reasons.total()}: {', '.join(counts)}" if skip_reasons else ""


def discover_inputs(
    inputs: Iterable[Path],
    auxiliary_paths: Collection[Path],
    output_directory: Path,
    recursive: bool = False,
) -> tuple[dict[Path, Path], str]:
    """Expand files, directories and .txt lists into unique files.

    Parameters
    ----------
    auxiliary_paths
        Files, such as a mask, that are excluded unless there is no other input, and directories
        that are not entered.
    recursive : bool
        Enter subdirectories, except for `output_directory`.

    Returns
    -------
    files : dict
        For each file, its directory relative to the input directory that holds it, or `Path()`.
    skipped_summary : str
        One line that counts the skipped entries by reason, or "".
    """
    paths: list[Path] = []
    for path in inputs:
        paths.extend(_read_path_list(path) if path.suffix.lower() == ".txt" else [path])
    # A shell's * also matches the results of an earlier run, beside their inputs.
    stem_counts = Counter((path.parent, path.stem) for path in set(paths))
    open_manifest = cache(ManifestFile)

    def is_result_of_another_path(path: Path) -> bool:
        shares_stem = stem_counts[path.parent, path.stem] > 1
        if shares_stem and has_label(open_manifest(path.parent), path, SINGLE_LAYER_LABEL):
            return True
        layer_name = parse_layer_name(path)
        if not layer_name or (path.parent, layer_name.stem) not in stem_counts:
            return False
        return path.is_file() and is_layer_file(path)

    skip_reasons: dict[Path, str | None] = {}
    subdirectories: dict[Path, Path] = {}
    for path in paths:
        if os.path.isdir(path):
            excluded_directories = (output_directory, *auxiliary_paths)
            for entry, reason in _scan_directory(path, excluded_directories, recursive):
                skip_reasons.setdefault(entry, reason)
                subdirectories.setdefault(entry, entry.parent.relative_to(path))
        else:
            skip_reasons[path] = "earlier result" if is_result_of_another_path(path) else None
    skip_reasons = {
        path: reason
        for path, reason in skip_reasons.items()
        if not path.name.startswith((MANIFEST_NAME, ".partial-"))
    }
    files = {os.path.realpath(path): path for path, reason in skip_reasons.items() if not reason}
    skipped_summary = _format_skipped_summary(Counter(filter(None, skip_reasons.values())))
    if not files:
        raise IntrinsicError(f"found no images or videos there. {skipped_summary}".rstrip(". "))
    excluded_files = set(map(os.path.realpath, auxiliary_paths))
    selected = [path for real_path, path in files.items() if real_path not in excluded_files]
    selected = selected or list(files.values())
    return {path: subdirectories.get(path, Path()) for path in selected}, skipped_summary


def _normalise_name(name: str) -> str:
    """Normalise `name` as a case-insensitive file system does."""
    return unicodedata.normalize("NFC", name).casefold()


def assign_output_stems(
    files: Sequence[Path], output_directory: Path, protected: Iterable[Path]
) -> list[str]:
    """Return an output stem for each file, avoiding collisions with each other and `protected`."""
    directory = output_directory.resolve()
    real_paths = (Path(os.path.realpath(path)) for path in protected)
    output_paths = (path for path in real_paths if path.parent == directory)
    used_stems = {
        _normalise_name(layer_name.stem)
        for path in output_paths
        if (layer_name := parse_layer_name(path))
    }
    stem_counts = Counter(_normalise_name(file.stem) for file in files)
    # Files whose stem is theirs alone keep it.
    reserved = {stem for stem, use_count in stem_counts.items() if use_count == 1} - used_stems
    stems = []
    for file in files:
        stem = (
            os.fsencode(file.stem)[:MAX_STEM_BYTES].decode(errors="ignore")
            if len(os.fsencode(file.stem)) > MAX_STEM_BYTES
            else file.stem
        )
        if stem != file.stem or _normalise_name(stem) not in reserved:
            stem_with_type = f"{stem}_{file.suffix[1:]}"
            candidates = chain(
                [stem_with_type], (f"{stem_with_type}_{ordinal}" for ordinal in count(2))
            )
            stem = next(
                candidate
                for candidate in candidates
                if _normalise_name(candidate) not in used_stems
                and _normalise_name(candidate) not in reserved
            )
            used_stems.add(_normalise_name(stem))
        stems.append(stem)
    return stems


def assign_mirrored_stems(
    files: Mapping[Path, Path], output_directory: Path, protected: Iterable[Path]
) -> dict[Path, str]:
    """Apply `assign_output_stems` to each subdirectory of `files`, from `discover_inputs`."""
    files_by_subdirectory = defaultdict(list)
    for file, subdirectory in files.items():
        files_by_subdirectory[subdirectory].append(file)
    protected_by_directory = defaultdict(list)
    for path in map(Path, map(os.path.realpath, protected)):
        protected_by_directory[path.parent].append(path)
    stems: dict[Path, str] = {}
    for subdirectory, group in files_by_subdirectory.items():
        directory = (output_directory / subdirectory).resolve()
        group_stems = assign_output_stems(group, directory, protected_by_directory[directory])
        stems.update(zip(group, group_stems, strict=True))
    return stems


def check_output_paths(output_paths: Mapping[Path, Path], protected: Iterable[Path]) -> None:
    """Raise if two inputs in `output_paths` have one output, or if an output is `protected`."""
    protected_names = {_normalise_name(os.path.realpath(path)): path for path in protected}
    sources: dict[str, Path] = {}
    for file, output_path in output_paths.items():
        name = _normalise_name(os.path.realpath(output_path))
        if name in protected_names:
            raise IntrinsicError(
                f"the result of {file} would replace the input {protected_names[name]}; "
                "choose another output directory"
            )
        if sources.setdefault(name, file) != file:
            raise IntrinsicError(
                f"{sources[name]} and {file} would both become {output_path}; "
                "rename one, or leave it out"
            )
