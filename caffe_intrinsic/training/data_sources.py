"""The data behind a net's HDF5Data layers: HDF5 shards, or the crop sampler."""

from dataclasses import dataclass
from pathlib import Path

from ..augment.sampler import BLOB_CHANNELS, DEFAULT_CROP_SIZE, Sampler
from ..augment.settings import read_settings, serialise_settings
from ..datasets.renders import VALIDATION_FRACTION, find_samples, split_by_scene, split_photos
from ..datasets.shards import Shards
from ..errors import IntrinsicError
from ..formats.schema import Message
from ..materials.library import open_library
from .options import TrainingOptions


@dataclass
class DataSource:
    """An HDF5Data layer and the dataset that provides its rows."""

    layer: Message
    rows: Shards | Sampler

    @property
    def batch(self) -> int:
        return int(self.layer.hdf5_data_param.batch_size)

    def describe(self) -> str:
        """Return `data` of run.json. Its wording is fixed: a resumed run compares it."""
        if isinstance(self.rows, Shards):
            return f"{self.rows.rows:,} rows of HDF5"
        crops = f"{self.rows.size}-pixel augmented crops of {len(self.rows.samples):,} renders"
        return f"{crops} and {len(self.rows.photos):,} photos" if self.rows.photos else crops

    def list_files(self) -> list[Path]:
        """Return every file that the rows depend on, in a fixed order."""
        if isinstance(self.rows, Shards):
            return self.rows.paths
        samples = [*self.rows.samples, *self.rows.photos]
        passes = [path for sample in samples for path in sample.passes.values()]
        return passes + self.rows.library.files()

    def serialise_settings(self) -> dict[str, object]:
        """Return the other settings that determine the rows, for run.json."""
        if isinstance(self.rows, Shards):
            return {"seed": self.rows.seed}
        augmentations = serialise_settings(self.rows.settings, bool(self.rows.photos))
        return {"seed": self.rows.seed, "crop": self.rows.size, "augmentations": augmentations}

    def get_row_shape(self, name: str) -> tuple[int, ...]:
        if isinstance(self.rows, Shards):
            return self.rows.shapes[name]
        if name not in BLOB_CHANNELS:
            raise IntrinsicError(
                f"the sampler makes no '{name}'; convert the renders with make-hdf5"
            )
        return BLOB_CHANNELS[name], self.rows.size, self.rows.size


def resolve_recipe_path(name: str, solver: Path) -> Path:
    """Resolve `name` against the working directory, as Caffe does, then `solver`'s ancestors."""
    for base in (Path.cwd(), *solver.absolute().parents):
        if (base / name).is_file():
            return base / name
    raise IntrinsicError(f"{solver} needs {name}, which does not exist")


def open_data_source(
    layer: Message, phase: int, seed: int, solver: Path, options: TrainingOptions
) -> DataSource:
    settings = layer.hdf5_data_param
    data = options.data
    if not settings.batch_size:
        raise IntrinsicError(f"layer '{layer.name}' needs a batch_size")
    if data is None:
        try:
            list_file = resolve_recipe_path(settings.source, solver)
        except IntrinsicError as error:
            raise IntrinsicError(
                f"{error}; give --data, the directory that make-hdf5 wrote"
            ) from None
    else:
        list_file = data / Path(settings.source).name
    if data is None or list_file.exists():
        if options.materials or options.skies or options.augmentations or options.photos:
            raise IntrinsicError(
                "shards are fixed: give --materials, --skies, --photos and --augmentations "
                "to make-hdf5"
            )
        if options.echo > 1:
            raise IntrinsicError("--echo is for crops from a renders directory, not for shards")
        return DataSource(layer, Shards(list_file, layer.top, settings.shuffle, seed))
    if options.engine != "torch" or not data.is_dir():
        raise IntrinsicError(f"{list_file} does not exist; make-hdf5 writes it from renders")
    if options.echo > 1 and settings.batch_size % 2:
        raise IntrinsicError(f"--echo needs an even batch_size, got {settings.batch_size}")
    samples = split_by_scene(find_samples(data), VALIDATION_FRACTION)[phase]
    sampler = Sampler(
        samples,
        options.crop or DEFAULT_CROP_SIZE,
        2 * seed + phase,
        settings.batch_size,
        library=open_library(options.materials, options.skies),
        settings=read_settings(options.augmentations),
        photos=split_photos(options.photos, VALIDATION_FRACTION)[phase],
    )
    return DataSource(layer, sampler)
