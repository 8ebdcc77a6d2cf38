"""Numbers, vectors and their raw forms, and the one model by which any value is taken apart.

They depend on each other, since `select` and `shuffle` are methods of each and take all the others. The methods reach
those functions through this package, once it has loaded. Nothing here imports the rest of the language.
"""

from flydsl.expr.values.elementwise import select, select_raw
from flydsl.expr.values.shuffling import shuffle

__all__ = ["select", "select_raw", "shuffle"]
