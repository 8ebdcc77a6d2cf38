"""An array in a device's memory, for users without torch."""

from __future__ import annotations

import ctypes
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from flydsl.runtime import devices, dlpack, native
from flydsl.runtime.arrays import ArrayView, row_major_strides
from flydsl.runtime.devices import Device
from flydsl.runtime.streams import Resource

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray
    from typing_extensions import CapsuleType


class DeviceArray(Resource):
    """A contiguous, row-major array, at first all zeros, on `device`: by default the current GPU or the emulator."""

    def __init__(self, shape: int | Sequence[int], dtype: DTypeLike, device: Device | int | None = None) -> None:
        import numpy as np

        self.shape = tuple(map(operator.index, shape if isinstance(shape, Sequence) else (shape,)))
        self.dtype = np.dtype(dtype)
        if str(self.dtype) not in dlpack.CODES:
            raise TypeError(f"a DeviceArray cannot hold {self.dtype}. Use one of: {', '.join(dlpack.CODES)}.")
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        if min(self.shape, default=0) < 0 or self.nbytes >= 1 << 63:
            raise ValueError(f"shape {self.shape} must have no negative size, and take fewer than 2**63 bytes")
        self.device = devices.resolve(device)
        # Even an empty array has an address.
        self.address: int = native.query(ctypes.c_void_p, "memory_allocate", self.device.handle, self.nbytes or 1)
        self._own(self.address, "memory_free")
        self._layout = (self.address, str(self.dtype), self.shape, row_major_strides(self.shape), self.device.index)
        native.call("memory_zero", self.device.handle, self.address, self.nbytes)

    @classmethod
    def from_numpy(cls, source: ArrayLike, device: Device | int | None = None) -> DeviceArray:
        """Allocate an array of the shape and dtype of `source`, and copy that in."""
        import numpy as np

        host = np.asarray(source)
        array = cls(host.shape, host.dtype, device)
        array.copy_from(host)
        return array

    def __repr__(self) -> str:
        return f"<DeviceArray {self.dtype}{list(self.shape)} on {self.device}>"

    def copy_from(self, source: ArrayLike) -> None:
        """Wait for the device, then copy in a host array of the same shape and dtype."""
        import numpy as np

        host = np.asarray(source, order="C")
        if (host.shape, host.dtype) != (self.shape, self.dtype):
            raise ValueError(f"cannot copy {host.dtype}{list(host.shape)} into {self!r}: shape and dtype must match")
        native.call("memory_upload", self.device.handle, self.address, host.ctypes.data, self.nbytes)

    def numpy(self) -> NDArray[Any]:
        """Wait for the device, then return a copy on the host."""
        import numpy as np

        host = np.empty(self.shape, self.dtype)
        native.call("memory_download", self.device.handle, host.ctypes.data, self.address, self.nbytes)
        return host

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a DeviceArray reaches NumPy only as a copy")
        return self.numpy().astype(self.dtype if dtype is None else dtype, copy=False)

    def _describe_array(self, name: str) -> ArrayView:
        """What `arrays.describe` would learn through DLPack, only sooner."""
        return ArrayView(name, *self._layout, False, self.nbytes, self)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (dlpack.CPU, 0) if self.device.index is None else (dlpack.ROCM, self.device.index)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> CapsuleType:
        place = self.__dlpack_device__()
        if copy or dl_device not in (None, place):
            raise BufferError("a DeviceArray is shared only as it is and where it is. For a copy, use `.numpy()`.")
        if stream != dlpack.NO_SYNCHRONISATION:
            self.device.synchronize()  # any stream may be writing to it
        versioned = max_version is not None and max_version >= dlpack.VERSION
        return dlpack.export(self, self.address, self.shape, str(self.dtype), place, versioned)
