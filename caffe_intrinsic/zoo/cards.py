"""Model Zoo cards: a readme.md that opens with flat YAML."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from ..errors import IntrinsicError

MAX_CARD_LENGTH = 1 << 20


@dataclass
class Card:
    fields: dict[str, str]
    body: str

    def text(self) -> str:
        # Unless it is escaped, YAML reads U+0085 (next line) back as a space.
        allow_unicode = not any("\x85" in str(value) for value in self.fields.values())
        # Caffe's download script reads these with a YAML parser, one field to a line.
        front_matter = yaml.safe_dump(
            self.fields, sort_keys=False, allow_unicode=allow_unicode, width=10**6
        )
        return f"---\n{front_matter}---\n\n{self.body.strip()}\n"


def read_card(path: Path, origin: object = None) -> Card:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_CARD_LENGTH)
    parts = re.fullmatch(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", text, re.DOTALL | re.MULTILINE)
    try:
        # BaseLoader builds only strings, lists and dicts, so a card cannot run code.
        fields = yaml.load(parts[1], yaml.BaseLoader) if parts else None
    except yaml.YAMLError as error:
        raise IntrinsicError(
            f"{origin or path}: its front matter is not YAML: {' '.join(str(error).split())}"
        ) from None
    except RecursionError:
        raise IntrinsicError(f"{origin or path}: its front matter is nested too deeply") from None
    if parts is None or not isinstance(fields, dict):
        raise IntrinsicError(
            f"{origin or path} is not a model card: it must open with fields between --- lines"
        )
    return Card(
        {key.lower(): value.strip() for key, value in fields.items() if isinstance(value, str)},
        parts[2],
    )


def compute_sha1(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()
