"""What the runtime raises."""


class LaunchError(ValueError):
    """A call that was refused on the host. Nothing was launched."""


class DeviceError(RuntimeError):
    """A HIP library cannot be used or has reported an error, or a kernel has faulted."""
