"""Page tables."""

from typing import Any

import numpy as np

from ._arrays import Array, is_torch, to_integers


class PageTable:
    """The ids of each row's pages, in token order and in FlashInfer's CSR form.

    Row `r` lists `indices[indptr[r]:indptr[r + 1]]`, and its last page holds `last_page_len[r]`
    tokens. Without `last_page_len`, every page is full. Packed int32 arrays are used in place;
    lists and other integer arrays are converted.
    """

    def __init__(self, indptr: Array, indices: Array, last_page_len: Array | None = None) -> None:
        self.arrays = (
            _vector(indptr, "indptr"),
            _vector(indices, "indices"),
            None if last_page_len is None else _vector(last_page_len, "last_page_len"),
        )
        if self.rows < 0:
            raise ValueError("'indptr' must have one more entry than there are rows, but is empty")
        if last_page_len is not None and self.last_page_len.shape[0] != self.rows:
            raise ValueError(
                f"'last_page_len' must have an entry for each of the {self.rows} rows, "
                f"but has {self.last_page_len.shape[0]}"
            )

    @classmethod
    def _of_result(cls, arrays: tuple[Array, Array, Array], on_host: bool) -> "PageTable":
        """Wraps what a function wrote. On a GPU, only a wait could tell the live length."""
        table = object.__new__(cls)
        indptr, indices, last_page_len = arrays
        table.arrays = (indptr, indices[: int(indptr[-1])] if on_host else indices, last_page_len)
        return table

    @property
    def indptr(self) -> Array:
        return self.arrays[0]

    @property
    def indices(self) -> Array:
        return self.arrays[1]

    @property
    def last_page_len(self) -> Array:
        return self.arrays[2]

    @property
    def rows(self) -> int:
        return int(self.indptr.shape[0]) - 1

    def tolist(self) -> list[list[int]]:
        """The pages of each row. Waits for the GPU."""
        indptr = self.indptr.tolist()
        indices = self.indices[: indptr[-1]].tolist()
        return [indices[indptr[row] : indptr[row + 1]] for row in range(self.rows)]

    def __repr__(self) -> str:
        return f"PageTable({self.indptr!r}, {self.indices!r}, {self.last_page_len!r})"


def _vector(value: Any, name: str) -> Array:
    array = to_integers(value, name, "int32")
    if len(array.shape) != 1:
        raise ValueError(f"'{name}' must be a vector, but has shape {list(array.shape)}")
    if is_torch(array):
        return array.contiguous()
    return np.require(array, requirements=["C", "A"]) if isinstance(array, np.ndarray) else array
