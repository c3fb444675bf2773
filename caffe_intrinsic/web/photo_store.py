"""Photos and their edits on disk, keyed by the photo's content. Safe across threads and processes.

<photo id>/photo.<ext>      a copy of the photo
<photo id>/thumbnail.jpg
<photo id>/document.json    a Document
<photo id>/history/<n>.json the EditState at revision n, for undo and redo
<photo id>/assets/          textures, masks and strokes, named by their content
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from ..errors import IntrinsicError
from ..system.files import (
    create_temporary_path,
    hold_lock,
    open_atomic_path,
    remove_stale_temporary_files,
    write_atomic,
)
from ..system.output_manifest import compute_checksum
from .edit_state import EditState, Record
from .merge import merge_changes

FORMAT_VERSION = 1
MAX_UNDO_STEP_COUNT = 200
PHOTO_ID_LENGTH = 16
ASSET_HASH_LENGTH = 8
MAX_ASSET_STEM_LENGTH = 40


class PhotoNotFoundError(IntrinsicError):
    def __init__(self) -> None:
        super().__init__("This photo and its edits have been deleted")


class Document(Record, frozen=True):
    version: int
    name: str  # of the file that was last opened
    suffix: str  # of the stored copy
    size: tuple[int, int]  # (width, height)
    edits: EditState
    revision: int = 0
    undo_revisions: tuple[int, ...] = ()
    redo_revisions: tuple[int, ...] = ()
    gesture: str | None = None  # what made `edits`; its next change joins the same undo step


class _VersionHeader(msgspec.Struct):
    version: int


def get_safe_suffix(name: str) -> str:
    suffix = Path(name).suffix
    return suffix if re.fullmatch(r"\.[A-Za-z0-9]{1,8}", suffix) else ""


def _decode_file[Value](path: Path, value_type: type[Value]) -> Value:
    try:
        return msgspec.json.decode(path.read_bytes(), type=value_type)
    except msgspec.DecodeError as error:
        raise IntrinsicError(f"{path} is corrupt: {error}") from None


class PhotoStore:
    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        directory.mkdir(0o700, parents=True, exist_ok=True)
        remove_stale_temporary_files(directory)

    def _get_directory(self, photo_id: str) -> Path:
        is_valid = re.fullmatch(f"[0-9a-f]{{{PHOTO_ID_LENGTH}}}", photo_id)
        if not is_valid or not (self.directory / photo_id / "document.json").exists():
            raise PhotoNotFoundError
        return self.directory / photo_id

    @contextmanager
    def _lock_store(self) -> Iterator[None]:
        with hold_lock(self.directory / ".lock"):
            yield

    def get_photo_path(self, photo_id: str) -> Path:
        return self._get_directory(photo_id) / f"photo{self.read_document(photo_id).suffix}"

    def get_thumbnail_path(self, photo_id: str) -> Path:
        return self._get_directory(photo_id) / "thumbnail.jpg"

    def get_asset_directory(self, photo_id: str) -> Path:
        return self._get_directory(photo_id) / "assets"

    def read_document(self, photo_id: str) -> Document:
        path = self._get_directory(photo_id) / "document.json"
        if (version := _decode_file(path, _VersionHeader).version) != FORMAT_VERSION:
            raise IntrinsicError(
                f"{path} has format version {version}, and this release reads {FORMAT_VERSION}; "
                "upgrade caffe-intrinsic"
            )
        return _decode_file(path, Document)

    def _write_document(self, photo_id: str, document: Document) -> Document:
        write_atomic(self._get_directory(photo_id) / "document.json", msgspec.json.encode(document))
        return document

    # Photos

    @staticmethod
    def compute_photo_id(path: Path) -> str:
        return compute_checksum(path)[:PHOTO_ID_LENGTH]

    def reopen_photo(self, photo_id: str, name: str, initial_edits: EditState) -> None:
        """Rename a stored photo, and make it the most recent. Raise if it is not stored."""
        with self._lock_store():
            document = self.read_document(photo_id)
            edits = document.edits if document.revision else initial_edits
            self._write_document(photo_id, replace(document, name=name, edits=edits))

    def add_photo(self, photo_id: str, source: Path, document: Document, thumbnail: bytes) -> None:
        """Move `source` into the store, unless another request has just added the same photo."""
        with self._lock_store():
            if (self.directory / photo_id).exists():
                return
            with open_atomic_path(self.directory / photo_id) as directory:
                (directory / "assets").mkdir(parents=True)
                (directory / "thumbnail.jpg").write_bytes(thumbnail)
                (directory / "document.json").write_bytes(msgspec.json.encode(document))
                source.rename(directory / f"photo{document.suffix}")

    def list_photos(self) -> list[dict[str, Any]]:
        """List the photos, most recently opened or edited first."""
        photos = []
        for path in self.directory.glob("[0-9a-f]*/document.json"):
            photo_id = path.parent.name
            with suppress(FileNotFoundError, PhotoNotFoundError):  # it is being deleted
                photo = {"id": photo_id, "time": path.stat().st_mtime}
                try:
                    document = self.read_document(photo_id)
                    is_edited = document.edits != EditState(document.edits.model)
                    photos.append({**photo, "name": document.name, "edited": is_edited})
                except PhotoNotFoundError:
                    raise
                except IntrinsicError:  # opening it reports the reason
                    photos.append({**photo, "name": "Unreadable", "edited": True})
        return sorted(photos, key=lambda photo: photo["time"], reverse=True)

    def delete_photo(self, photo_id: str) -> None:
        with self._lock_store(), create_temporary_path(self.directory / photo_id) as temporary_path:
            self._get_directory(photo_id).rename(temporary_path)

    # Assets

    def _get_asset_path(self, photo_id: str, checksum: str, name: str) -> Path:
        stem = re.sub(r"[^\w-]+", "-", Path(name).stem)[:MAX_ASSET_STEM_LENGTH] or "image"
        file_name = f"{checksum[:ASSET_HASH_LENGTH]}-{stem}{get_safe_suffix(name)}"
        return self.get_asset_directory(photo_id) / file_name

    def add_asset(self, photo_id: str, source: Path, name: str) -> Path:
        """Move `source` into the photo's assets."""
        path = self._get_asset_path(photo_id, compute_checksum(source), name)
        os.replace(source, path)
        return path

    def write_asset(self, photo_id: str, name: str, text: str) -> Path:
        path = self._get_asset_path(photo_id, xxh3_128_hexdigest(text.encode()), name)
        if not path.exists():
            with self._lock_store():  # so that it cannot recreate a deleted photo's directory
                write_atomic(self.get_asset_directory(photo_id) / path.name, text)
        return path

    # Edits and their history

    def _get_snapshot_path(self, photo_id: str, revision: int) -> Path:
        return self._get_directory(photo_id) / "history" / f"{revision}.json"

    def _write_snapshot(self, photo_id: str, document: Document) -> None:
        path = self._get_snapshot_path(photo_id, document.revision)
        write_atomic(path, msgspec.json.encode(document.edits))

    def _commit_revision(self, photo_id: str, previous: Document, **changes: Any) -> Document:
        document = replace(previous, revision=previous.revision + 1, **changes)
        self._write_document(photo_id, document)
        unused_revisions = {*previous.undo_revisions, *previous.redo_revisions}
        unused_revisions -= {*document.undo_revisions, *document.redo_revisions}
        for revision in unused_revisions:
            self._get_snapshot_path(photo_id, revision).unlink(missing_ok=True)
        return document

    def record_change(
        self, photo_id: str, base: EditState, changed: EditState, gesture: str | None
    ) -> Document:
        """Merge the difference from `base` to `changed` into the stored edits."""
        with self._lock_store():
            document = self.read_document(photo_id)
            merged = merge_changes(*map(msgspec.to_builtins, (base, document.edits, changed)))
            edits = msgspec.convert(merged, EditState)
            if edits == document.edits:
                return document
            undo_revisions = document.undo_revisions
            if gesture is None or gesture != document.gesture:
                self._write_snapshot(photo_id, document)
                undo_revisions = (*undo_revisions, document.revision)[-MAX_UNDO_STEP_COUNT:]
            return self._commit_revision(
                photo_id,
                document,
                edits=edits,
                undo_revisions=undo_revisions,
                redo_revisions=(),
                gesture=gesture,
            )

    def restore_snapshot(self, photo_id: str, is_redo: bool) -> Document:
        """Undo or redo one step, if there is one."""
        source_name, target_name = "undo_revisions", "redo_revisions"
        if is_redo:
            source_name, target_name = target_name, source_name
        with self._lock_store():
            document = self.read_document(photo_id)
            if not (revisions := getattr(document, source_name)):
                return document
            edits = _decode_file(self._get_snapshot_path(photo_id, revisions[-1]), EditState)
            self._write_snapshot(photo_id, document)
            stacks = {
                source_name: revisions[:-1],
                target_name: (*getattr(document, target_name), document.revision),
            }
            return self._commit_revision(photo_id, document, edits=edits, gesture=None, **stacks)
