"""Keeps the parts of a long prompt that matter.

`compress` shortens a text for a question, and `compress_messages` a chat. Both load on first use, so
importing this package costs nothing.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from beaver_proxy.api import Compressed, CompressedMessages, compress, compress_messages

__all__ = ["Compressed", "CompressedMessages", "compress", "compress_messages"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from beaver_proxy import api

    return getattr(api, name)
