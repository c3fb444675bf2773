"""`DecomposedSet`: the result of `Decomposer.decompose_set`."""

import copy
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, overload

from tqdm import tqdm

from ..errors import IntrinsicError
from .inputs import read_input_image
from .parallel_map import map_in_order
from .result import Decomposition
from .tensors import Source
from .view_set import ViewSet

if TYPE_CHECKING:
    from .decomposer import Decomposer

_logger = logging.getLogger(__name__)


def _list_sources[Item](name: str, sources: Iterable[Item]) -> list[Item]:
    if isinstance(sources, str | os.PathLike):
        raise IntrinsicError(
            f"{name} must hold one item for each view, such as sorted(directory.glob('*.jpg')), "
            f"got the path {os.fspath(sources)}"
        )
    if isinstance(sources, Iterator):  # a camera yields one buffer, modified each time
        return list(map(copy.deepcopy, sources))
    return list(sources)


class DecomposedSet(Sequence[Decomposition]):
    """The decompositions of a set of views, in order. Each is computed when it is accessed.

    Attributes
    ----------
    unmatched : list of int
        The indices of the views that overlap no other. They are decomposed as single images.
    """

    def __init__(
        self,
        decomposer: "Decomposer",
        images: Iterable[Source],
        masks: Iterable[Source | None] | None,
        **flags: bool,
    ) -> None:
        self._images = _list_sources("images", images)
        self._masks = [None] * len(self) if masks is None else _list_sources("masks", masks)
        if len(self._masks) != len(self):
            raise IntrinsicError(f"masks has {len(self._masks)} items, but images has {len(self)}")
        self._flags = flags
        self._views = ViewSet(decomposer)
        added = map_in_order(self._add_view, range(len(self)), get_image=self._images.__getitem__)
        for _ in tqdm(added, "estimate", len(self), unit="view", disable=None):
            pass
        self._views.solve()
        self.unmatched = [
            index for index in range(len(self)) if index not in self._views.gain_fields
        ]
        for index in self.unmatched:
            image = self._images[index]
            name = os.fspath(image) if isinstance(image, str | os.PathLike) else f"images[{index}]"
            _logger.warning("%s matches no other view, so its albedo is not corrected", name)

    def _add_view(self, index: int) -> None:
        image, _ = read_input_image(self._images[index], **self._flags)
        self._views.add_view(index, image, self._masks[index])

    def _decompose_view(self, index: int) -> Decomposition:
        image, _ = read_input_image(self._images[index], **self._flags)
        return self._views.get_decomposer(index)(image, self._masks[index])

    def __len__(self) -> int:
        return len(self._images)

    @overload
    def __getitem__(self, index: int) -> Decomposition: ...
    @overload
    def __getitem__(self, index: slice) -> list[Decomposition]: ...
    def __getitem__(self, index: int | slice) -> Decomposition | list[Decomposition]:
        indices = range(len(self))
        if isinstance(index, slice):
            return list(self._iter_views(indices[index]))
        return self._decompose_view(indices[index])

    def __iter__(self) -> Iterator[Decomposition]:
        return self._iter_views(range(len(self)))

    def _iter_views(self, indices: range) -> Iterator[Decomposition]:
        return map_in_order(self._decompose_view, indices, get_image=self._images.__getitem__)
