"""The on-disk format of edits, and the merging of concurrent changes."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from caffe_intrinsic import IntrinsicError
from caffe_intrinsic.web import photo_store
from caffe_intrinsic.web.edit_state import EditState, RegionState
from caffe_intrinsic.web.merge import merge_changes
from caffe_intrinsic.web.photo_store import PhotoStore

PHOTO_ID = "0123456789abcdef"
# As version 1 of the format is written. Later releases must read it.
VERSION_1_DOCUMENT = """{"version": 1, "name": "cup.jpg", "suffix": ".jpg", "size": [600, 400],
  "revision": 3, "undo_revisions": [], "redo_revisions": [], "gesture": null,
  "edits": {"model": "unet-large", "tileable": false, "detail": 0.5, "soften_shadows": 0,
    "remove_cast": 0.25, "remove_highlights": 0,
    "marks": [{"id": "m", "width": 9, "points": [[1, 2]], "colour": null}],
    "regions": [{"id": "r", "mask": "0123abcd-m.png", "select_object": [[3, 4]], "exclude_object": [],
      "object_box": [1, 2, 30, 40], "select": [[5, 6]], "exclude": [], "tolerance": 0.3,
      "connected": true, "strokes": [{"id": "s", "width": 4, "points": [[7, 8]], "mode": "subtract"}],
      "texture": null, "corners": [], "texture_scale": 1, "recolour": "#2a5db0",
      "light_colour": "#ffffff", "light_strength": 1, "soften_shadows": 0}]}}"""


@pytest.fixture
def document_path(tmp_path):
    (tmp_path / PHOTO_ID).mkdir()
    path = tmp_path / PHOTO_ID / "document.json"
    path.write_text(VERSION_1_DOCUMENT)
    return path


@pytest.fixture
def store(tmp_path, document_path):
    return PhotoStore(tmp_path)


def test_version_1_is_read_whole(store, document_path):
    edits = store.read_document(PHOTO_ID).edits
    store.record_change(PHOTO_ID, edits, replace(edits, detail=1), None)
    store.restore_snapshot(PHOTO_ID, is_redo=False)
    assert json.loads(document_path.read_text())["edits"] == json.loads(VERSION_1_DOCUMENT)["edits"]


@pytest.mark.parametrize(
    ("text", "message"), [('{"version": 2}', "format version 2"), ('{"version": 1, "na', "corrupt")]
)
def test_an_unreadable_document_is_listed_and_never_replaced(store, document_path, text, message):
    document_path.write_text(text)
    with pytest.raises(IntrinsicError, match=message):
        store.reopen_photo(PHOTO_ID, "cup.jpg", EditState())
    assert document_path.read_text() == text
    assert [photo["id"] for photo in store.list_photos()] == [PHOTO_ID]


def test_concurrent_servers_lose_no_change(store, tmp_path):
    base = store.read_document(PHOTO_ID).edits

    def add_region(name):
        changed = replace(base, regions=(*base.regions, RegionState(name)))
        PhotoStore(tmp_path).record_change(PHOTO_ID, base, changed, None)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_region, "abcdefgh"))
    regions = store.read_document(PHOTO_ID).edits.regions
    assert sorted(region.id for region in regions) == list("abcdefghr")


def test_history_is_limited_and_keeps_no_unused_snapshot(store, document_path, monkeypatch):
    monkeypatch.setattr(photo_store, "MAX_UNDO_STEP_COUNT", 3)
    base = store.read_document(PHOTO_ID).edits
    for step in range(1, 6):
        store.record_change(PHOTO_ID, base, replace(base, soften_shadows=step / 10), None)
    amounts = [store.restore_snapshot(PHOTO_ID, False).edits.soften_shadows for _ in range(4)]
    assert amounts == [0.4, 0.3, 0.2, 0.2]
    store.record_change(PHOTO_ID, base, replace(base, detail=1), None)
    assert len(list(document_path.parent.glob("history/*"))) == 1


def test_a_modified_region_survives_its_deletion_in_another_tab():
    base = [{"id": "a", "colour": "red"}, {"id": "b", "colour": "red"}]
    modified = [{"id": "a", "colour": "blue"}, {"id": "b", "colour": "red"}]
    assert merge_changes(base, [], modified) == merge_changes(base, modified, []) == modified[:1]


record_lists = st.lists(
    st.fixed_dictionaries({"id": st.sampled_from("abc"), "x": st.booleans(), "y": st.booleans()}),
    unique_by=lambda record: record["id"],
)


@given(record_lists, record_lists, record_lists)
def test_merging_a_change_twice_equals_merging_it_once(base, current, changed):
    merged = merge_changes(base, current, changed)
    assert merge_changes(base, merged, changed) == merged
