"""An independent implementation of FlyDSL, a Python language for AMD GPU kernels."""

__version__ = "0.5.0"
