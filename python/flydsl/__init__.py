"""An independent implementation of FlyDSL, a Python language for AMD GPU kernels."""

__version__ = "0.5.1"

__all__ = ["Config", "autotune"]

TYPE_CHECKING = False  # importing `typing` would cost more than all of this package does
if TYPE_CHECKING:
    from flydsl.autotune import Config, _CallableModule

    autotune: _CallableModule
else:

    def __getattr__(name: str) -> object:
        """Other libraries import this package merely because it is installed, so it loads nothing until it is asked."""
        if name not in __all__:
            raise AttributeError(f"module 'flydsl' has no attribute {name!r}")
        import importlib

        module = importlib.import_module("flydsl.autotune")
        return module if name == "autotune" else module.Config
