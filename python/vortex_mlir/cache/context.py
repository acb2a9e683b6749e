"""The cache's context."""

import functools

from ..abs import ContextBase


class Context(ContextBase):
    """For an op that runs alone, give `page_size` and `head_num` as keywords."""

    name = "cache"
    _required = ("head_num",)

    #: The KV heads.
    head_num: int | None = None
    total_num_pages: int | None = None
    #: The tokens that an `output_buffer` has room for, if that is more than `loc` has.
    max_new_tokens_per_batch = 0


@functools.cache
def get_ctx() -> Context:
    """A context for the whole process. Vortex itself never uses it."""
    return Context()
