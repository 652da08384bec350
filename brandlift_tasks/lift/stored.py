"""Stage results as bytes: NumPy arrays beside a JSON outline, with nothing executable."""

import io
import json
import math
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar, Self

import numpy as np

from brandlift_tasks.lift.spec import LiftSpec, Look


class Stored:
    """A dataclass of arrays, plain values and other stored dataclasses."""

    _classes: ClassVar[dict[str, type]] = {"LiftSpec": LiftSpec, "Look": Look}

    def __init_subclass__(cls) -> None:
        Stored._classes[cls.__name__] = cls

    def to_bytes(self) -> bytes:
        arrays: list[np.ndarray] = []

        def outline(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                arrays.append(value)
                return {"$array": value.dtype.str, "shape": value.shape}
            if is_dataclass(value):
                parts = {f.name: getattr(value, f.name) for f in fields(value) if f.init}
                return {"$class": type(value).__name__, **parts}
            return value.item() if isinstance(value, np.generic) else str(value)

        header = json.dumps(self, default=outline).encode() + b"\n"
        return b"".join([header, *(array.tobytes() for array in arrays)])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        buffer = io.BytesIO(data)

        def restore(parts: dict[str, Any]) -> Any:
            # Arrays are met in the order in which they were written.
            if "$array" in parts:
                content = buffer.read(
                    math.prod(parts["shape"]) * np.dtype(parts["$array"]).itemsize
                )
                return np.frombuffer(content, parts["$array"]).reshape(parts["shape"]).copy()
            return cls._classes[parts.pop("$class")](**parts) if "$class" in parts else parts

        return json.loads(buffer.readline(), object_hook=restore)
