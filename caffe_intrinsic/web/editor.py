"""The operations of the editing page, without HTTP."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from PIL import Image

from ..editing.scribbles import rasterise_strokes
from ..editing.segmentation import get_model_status
from ..errors import IntrinsicError
from ..images.read import read_image, read_mask
from ..jobs.compose import DecompositionSources, compose, save_composite
from ..jobs.edit_pipeline import RegionEdit
from ..system.files import create_temporary_path
from ..zoo.catalogue import RETINEX_NAMES, list_zoo_names
from .command_line import format_command
from .edit_state import EditState, Record
from .photo_store import FORMAT_VERSION, Document, PhotoNotFoundError, PhotoStore, get_safe_suffix
from .preview import Layer, PreviewRenderer, Resolution, load_decomposer, render_thumbnail

ALL_LAYER_FORMATS = ("psd", "zip")


class RenderRequest(Record, frozen=True):
    """What the page shows, which is also what it exports."""

    edits: EditState
    layer: Layer = "photo"
    format: Literal["png", "jpg", "tiff", "exr", "psd", "zip"] = "png"
    outlined: str | None = None  # the id of a region
    resolution: Resolution = "working"

    @property
    def exported_layer(self) -> str | None:
        """The value of `compose --only`."""
        return None if self.layer == "photo" or self.format in ALL_LAYER_FORMATS else self.layer


@dataclass(frozen=True)
class ComposeJob:
    """A request as the arguments of `compose`, which the preview, export and command all use."""

    sources: DecompositionSources
    region_edits: list[RegionEdit]  # one for each region of the request
    edits: list[RegionEdit]  # those that change the image, and the global edit
    output_name: str


class Editor:
    """The state of one `edit` command. Thread-safe."""

    def __init__(self, directory: Path, model: str) -> None:
        self.store = PhotoStore(directory)
        self.renderer = PreviewRenderer()
        choices = [name for name in list_zoo_names() if name != "paper-geometry"]  # it needs depth
        if model not in (*choices, *RETINEX_NAMES):
            model = str(Path(model).resolve())  # so that the command works from any directory
        self.models = list(dict.fromkeys([model, *reversed(choices), *RETINEX_NAMES]))

    def import_photo(self, source: Path, name: str) -> str:
        """Move `source` into the store unless its content is there, and return the photo's id."""
        photo_id = self.store.compute_photo_id(source)
        edits = EditState(self.models[0])
        name = name.encode(errors="replace").decode()
        with suppress(PhotoNotFoundError):
            self.store.reopen_photo(photo_id, name, edits)
            return photo_id
        suffix = get_safe_suffix(name)
        stored_path = self.store.directory / photo_id / f"photo{suffix}"
        image = self.renderer.decode_photo(stored_path, source)
        height, width = image.pixels.shape[:2]
        document = Document(FORMAT_VERSION, name, suffix, (width, height), edits)
        self.store.add_photo(photo_id, source, document, render_thumbnail(image))
        return photo_id

    def copy_photo(self, path: Path) -> str:
        """Import a copy of `path`, and return the photo's id."""
        target = self.store.directory / f"upload{get_safe_suffix(path.name)}"
        with create_temporary_path(target) as temporary_path:
            shutil.copyfile(path, temporary_path)
            try:
                return self.import_photo(temporary_path, path.name)
            except IntrinsicError as error:
                raise IntrinsicError(str(error).replace(str(temporary_path), str(path))) from None

    def import_texture(self, photo_id: str, source: Path, name: str) -> str:
        read_image(source)
        return self.store.add_asset(photo_id, source, name).name

    def import_mask(self, photo_id: str, source: Path, name: str) -> str:
        if not read_mask(source, self.store.read_document(photo_id).size[::-1]).any():
            raise IntrinsicError(f"{source}: the mask is empty; white marks the region")
        return self.store.add_asset(photo_id, source, name).name

    def build_job(self, photo_id: str, request: RenderRequest) -> ComposeJob:
        state = request.edits
        if state.model not in self.models:
            raise IntrinsicError(f"The model {state.model} is not loaded; choose another")
        write_asset = partial(self.store.write_asset, photo_id)
        asset_directory = self.store.get_asset_directory(photo_id)
        sources = state.build_sources(self.store.get_photo_path(photo_id), write_asset)
        region_edits = [region.build_edit(asset_directory, write_asset) for region in state.regions]
        edits = [
            edit
            for edit in (*region_edits, state.build_global_edit())
            if not edit.is_identity
            and not self.renderer.is_region_empty(sources, edit.area, request.resolution)
        ]
        stem = Path(self.store.read_document(photo_id).name).stem
        content = "layers" if request.format in ALL_LAYER_FORMATS else request.exported_layer
        output_name = f"{stem}_{content or 'edited'}.{request.format}"
        return ComposeJob(sources, region_edits, edits, output_name)

    def render_preview(self, photo_id: str, request: RenderRequest) -> tuple[bytes, dict[str, Any]]:
        """Return a JPEG and its metadata. At the working resolution, the region map follows it."""
        job = self.build_job(photo_id, request)
        pairs = zip(request.edits.regions, job.region_edits, strict=True)
        outlined = next((edit.area for state, edit in pairs if state.id == request.outlined), None)
        render = partial(
            self.renderer.render_edited, job.sources, job.edits, request.layer, outlined
        )
        if request.resolution == "draft":
            return render("draft"), {}
        if request.resolution != "working":
            with self.renderer.full_size_lock:
                return render(request.resolution), {}
        jpeg = render("working")
        regions = [None if edit.is_identity else edit.area for edit in job.region_edits]
        region_map = self.renderer.render_region_map(job.sources, regions)
        specular = self.renderer.load_working(job.sources).decomposition.specular
        return jpeg + region_map.tobytes(), {
            "mapSize": region_map.shape[::-1],
            "command": format_command(
                job.sources, job.edits, request.exported_layer, job.output_name
            ),
            "outputName": job.output_name,
            "hasHighlights": specular is not None,
        }

    def export(self, photo_id: str, request: RenderRequest, path: Path) -> str:
        """Write the full-size result to `path`, and return the name to save it under."""
        job = self.build_job(photo_id, request)
        working = self.renderer.load_working(job.sources)
        with self.renderer.full_size_lock:
            result = compose(
                job.sources, job.edits, load_decomposer=load_decomposer, working=working
            )
            save_composite(result, path, request.exported_layer)
        return job.output_name

    def export_marks(self, photo_id: str, request: RenderRequest, path: Path) -> str:
        """Write the image for `decompose --marks`, and return the name to save it under."""
        document = self.store.read_document(photo_id)
        pixels = rasterise_strokes(request.edits.list_marks(), document.size[::-1])
        Image.fromarray(pixels).save(path, "PNG", compress_level=1)
        return f"{Path(document.name).stem}_marks.png"

    def encode_objects(self, photo_id: str) -> None:
        """Run the segmentation model's encoder on a photo, unless it has run."""
        state = self.store.read_document(photo_id).edits
        if get_model_status() == "ready" and state.model in self.models:
            write_asset = partial(self.store.write_asset, photo_id)
            sources = state.build_sources(self.store.get_photo_path(photo_id), write_asset)
            self.renderer.load_working(sources).object_source.objects.encode()
