"""One program for each seed."""

import random

from support.oracle import loops, storage, values
from support.oracle.sides import Program

# Each with its share of the seeds.
TOPICS = {
    values.of_values: 8, values.of_fast_math: 4, loops.of_loops: 3, storage.of_pointers: 2, storage.of_swizzles: 1,
    storage.of_copies: 1, storage.of_tiled_copies: 0.3, storage.of_products: 0.2, storage.of_atomics: 0.5,
}  # fmt: skip
HINTS = (
    (),
    (("fast_fp_math", True),),
    (("fastmath", "contract,nsz"),),
    (("unsafe_fp_math", True), ("waves_per_eu", 2)),
)


def program(seed, topic=None):
    rng = random.Random(seed)
    topic = topic or rng.choices(list(TOPICS), list(TOPICS.values()))[0]
    text = "\n".join(topic(rng))
    if "_side" in text:  # A launcher's loops all get one meaning, so a hint keeps these from the others' launcher.
        return Program(text, (("waves_per_eu", 1),))
    return Program(text, rng.choice(HINTS) if topic is values.of_fast_math else ())
