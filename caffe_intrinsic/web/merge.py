"""A three-way merge of JSON values, for concurrent edits of one photo in several tabs."""

from typing import Any


def _is_record_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, dict) for item in value)


def _merge_records(base: Any, current: Any, changed: Any) -> list[Any]:
    """Merge lists by "id". A record that one side deleted is kept if the other modified it."""
    base, current, changed = (
        {record["id"]: record for record in records} for records in (base, current, changed)
    )
    merged = []
    for record_id in current | changed:
        if record_id in current and record_id in changed:
            base_record = base.get(record_id, changed[record_id])
            merged.append(merge_changes(base_record, current[record_id], changed[record_id]))
        elif (record := current.get(record_id) or changed[record_id]) != base.get(record_id):
            merged.append(record)
    return merged


def merge_changes(base: Any, current: Any, changed: Any) -> Any:
    """Apply the difference from `base` to `changed` to `current`. In a conflict, `changed` wins."""
    if changed == base:
        return current
    if current in (base, changed):
        return changed
    if isinstance(changed, dict):
        return {key: merge_changes(base[key], current[key], changed[key]) for key in changed}
    if all(map(_is_record_list, (base, current, changed))):
        return _merge_records(base, current, changed)
    return changed
