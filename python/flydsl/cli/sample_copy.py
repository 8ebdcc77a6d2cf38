"""What `flydsl doctor` tries where no kernel can be compiled."""

import numpy as np

from flydsl.runtime import Device, DeviceArray


def check(device: Device) -> str:
    """Copy an array to a device and back. Say what was done, or raise."""
    sent = np.arange(1000, dtype=np.int32)
    if not np.array_equal(DeviceArray.from_numpy(sent, device).numpy(), sent):
        raise ArithmeticError("an array came back changed")
    return "copied an array there and back; no kernel was compiled"
