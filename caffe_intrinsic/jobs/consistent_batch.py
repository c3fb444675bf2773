"""`decompose --consistent`: a batch whose images are the views of one scene."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..decomposition.decomposer import Decomposer
from ..decomposition.inputs import read_input_image
from ..decomposition.view_set import ViewSet
from ..errors import IntrinsicError
from ..system.output_manifest import compute_checksum
from .batch import BatchRun
from .batch_options import BatchOptions
from .file_errors import log_message
from .set_checkpoint import SetCheckpoint

CONSISTENT_LABEL = "consistent"  # in the manifest, on every result of such a run


class ConsistentBatchRun(BatchRun):
    """Estimates every view and solves the set before it writes any result."""

    def __init__(self, inputs: Sequence[Path], options: BatchOptions) -> None:
        super().__init__(inputs, options)
        if self._videos:
            raise IntrinsicError(
                f"--consistent takes images, but {next(iter(self._videos))} is a video"
            )
        self._indices = {file: index for index, file in enumerate(self._files)}
        self._views = ViewSet(
            self._get_decomposer(is_video_file=False),
            options.output_directory,
            options.writes_highlights,
        )

    def run(self) -> int:
        # A view whose result may not be replaced stays in the set, so the others do not change.
        failed_files = self._process_files(self._check_outputs, self._files, "check")
        if len(failed_files) == len(self._files):
            return len(failed_files)
        checkpoint = SetCheckpoint(self.options, map(self._hash_view, self._files))
        self._labels += [CONSISTENT_LABEL, checkpoint.key]
        if (gain_fields := checkpoint.load()) is None:
            failed_files |= self._process_files(self._add_view, self._files, "estimate")
            self._views.solve()
            checkpoint.save(self._views.gain_fields)
            written_files = set()
        else:
            self._views.gain_fields = gain_fields
            written_files = {file for file in self._files if self._is_written(file, checkpoint.key)}
            log_message(f"Resuming: {len(written_files)} of {len(self._files)} views are written")
        files = [file for file in self._files if file not in failed_files]
        pending_files = [file for file in files if file not in written_files]
        failed_files |= self._process_files(self._decompose_image, pending_files, "write")
        checkpoint.remove()
        for file in files:
            if file not in failed_files and self._indices[file] not in self._views.gain_fields:
                log_message(f"{file} matches no other view, so its albedo is not corrected")
        self._report_other_sets()
        return len(failed_files)

    def _hash_view(self, file: Path) -> str:
        """Identify the output name, content and mask. A read error is reported in its turn."""
        parts = [str(self._files[file] / self._stems[file])]
        with suppress(IntrinsicError, OSError):
            parts.append(self._get_outputs(file).hash_source(file))
            if mask_path := self._get_mask_path(file):
                parts.append(compute_checksum(mask_path))
        return " ".join(parts)

    def _is_written(self, file: Path, key: str) -> bool:
        names = self._get_output_names(file, self.options.format).values()
        return all(self._get_outputs(file).has_label(name, key) for name in names)

    def _add_view(self, file: Path) -> None:
        encoded, mask = self._read_inputs(file)
        image, _ = read_input_image(encoded, linear=self.options.linear)
        self._views.add_view(self._indices[file], image, mask)

    def _get_image_decomposer(self, file: Path) -> Decomposer:
        return self._views.get_decomposer(self._indices[file])

    def _report_other_sets(self) -> None:
        """Name the results that were made consistent with another set than this one."""
        own_paths = {
            self._get_outputs(file).directory / name
            for file in self._files
            for layer_format in (self.options.format, "exr")
            for name in self._get_output_names(file, layer_format).values()
        }
        other_paths = sorted(
            path
            for outputs in self._manifests.values()
            for path in outputs.directory.glob("*")
            if path not in own_paths and outputs.has_label(path.name, CONSISTENT_LABEL)
        )
        if other_paths:
            others = f" and {len(other_paths) - 1} more" if len(other_paths) > 1 else ""
            log_message(
                f"Kept {other_paths[0]}{others}, of an earlier set whose albedo may not match. "
                "Give all the views in one command"
            )
