"""An empty kernel. Compiling it pays for all that a process does only once."""

import flydsl.compiler as flyc


@flyc.kernel
def kernel():
    pass


@flyc.jit
def launch():
    kernel().launch(grid=(1, 1, 1), block=(1, 1, 1))


def prepare():
    return launch, ()
