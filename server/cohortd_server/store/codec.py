"""Structures as stores keep them: MessagePack, with arrays as raw little-endian bytes."""

from typing import Any, TypeVar

import msgspec
import numpy as np

from cohortd.columns import Array

T = TypeVar("T")


def _encode_array(value: object) -> Any:
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return value.dtype.str, value.tobytes()
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"{type(value)} cannot be stored")


def _decode_array(_: type, value: Any) -> Array:
    return np.frombuffer(value[1], value[0])


encode = msgspec.msgpack.Encoder(enc_hook=_encode_array).encode


def decode(data: bytes, kind: type[T]) -> T:
    """Arrays come back read-only, and records as opaque bytes to be viewed in their own type."""
    return msgspec.msgpack.decode(data, type=kind, dec_hook=_decode_array)
