"""Kernels that use one collective each, with NumPy's results. Upstream FlyDSL can run them too.

A family takes a `Tile` and its own options. It returns a function of a `Thread`, which gives runs of numbers, and an
array for each run, with a row for each thread. A masked entry may be anything.
"""

import dataclasses
import functools

import numpy as np

import flydsl.compiler as flyc
import flydsl.expr as fx

TYPES = {"i1": fx.Int8, "u1": fx.Uint8, "i2": fx.Int16, "u4": fx.Uint32, "i4": fx.Int32, "i8": fx.Int64}
TYPES |= {"u8": fx.Uint64, "f2": fx.Float16, "f4": fx.Float32, "f8": fx.Float64}
SIGNED = {8: fx.Int8, 16: fx.Int16, 32: fx.Int32, 64: fx.Int64}
ROWS = 96  # of results


@dataclasses.dataclass(frozen=True)
class Tile:
    """Seeded keys with many ties, both zeros, and the ends of their range."""

    threads: int = 256
    count: int = 4
    kind: str = "i4"
    wave: int = 64
    seed: int = 0

    @property
    def size(self):
        return self.threads * self.count

    @functools.cached_property
    def keys(self):
        rng, dtype = np.random.default_rng(self.seed), np.dtype(self.kind)
        if dtype.kind == "f":
            pool = [*(rng.standard_normal(self.size // 3) * 100).astype(dtype), *[0.0, -0.0, np.inf, -np.inf] * 4]
        else:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            pool = [*rng.integers(low, high, self.size // 3, dtype), *[low, high, 0, 1] * 4]
        return rng.choice(np.array(pool, dtype), self.size)

    @functools.cached_property
    def values(self):
        """A permutation."""
        return np.random.default_rng(self.seed + 1).permutation(self.size).astype(np.int32)

    def blocked(self, items):
        return items.reshape(self.threads, -1)

    def striped(self, items, width=None):
        return items.reshape(-1, self.count, width or self.threads).transpose(0, 2, 1).reshape(self.threads, -1)

    def from_striped(self, items, width=None):
        return items.reshape(-1, width or self.threads, self.count).transpose(0, 2, 1).ravel()

    def width(self, width=None):
        return width or min(self.wave, self.threads)


class Thread:
    """What a family's function has in the kernel."""

    def __init__(self, tile, coop, keys, values, spare, zero):
        self.tile, self.coop, self.dtype, self.spare, self.zero = tile, coop, TYPES[tile.kind], spare, zero
        self.index, self.source, self.allocator = fx.thread_idx.x, keys, fx.SharedAllocator()
        self.keys = [each.bitcast(self.dtype) for each in self.own(keys)]
        self.values = self.own(values)

    def own(self, tensor):
        return [tensor[self.index * self.tile.count + at] for at in range(self.tile.count)]

    def late(self, number):
        """A number that the compiler does not know."""
        return None if number is None else self.zero + number

    def make(self, name, *params, algorithm=None, enum=None):
        chosen = [] if algorithm is None else [getattr(self.coop, f"{enum or name}Algorithm")[algorithm]]
        return getattr(self.coop, name)[(*params, *chosen)]

    def block(self, name, *count, dtype=None, algorithm=None):
        """A collective for this block, and its storage."""
        made = self.make(name, dtype or self.dtype, self.tile.threads, *count, algorithm=algorithm)
        return made, self.storage(made)

    def storage(self, made):
        return self.allocator.allocate(made.SharedStorage).peek()


def stable_order(keys, descending=False):
    return (
        len(keys) - 1 - np.argsort(keys[::-1], kind="stable")[::-1] if descending else np.argsort(keys, kind="stable")
    )


def sort_order(keys, valid, descending=False):
    """Of the first `valid` keys. The others stay."""
    valid = len(keys) if valid is None else valid
    return np.concatenate([stable_order(keys[:valid], descending), np.arange(valid, len(keys))])


def first(items, valid, size):
    """Only the first `valid` of each `size` items are promised."""
    return np.ma.array(items, mask=np.arange(len(items)) % size >= (size if valid is None else valid))


def by_low_bits(a, b):
    return (a & 15) < (b & 15)


def transfer(tile, algorithm, width=None, valid=None):
    """Load at one offset and store at another. With a `width`, each group of lanes has a tile."""
    size = (width or tile.threads) * tile.count
    scope, offset = ("Warp", 0) if width else ("Block", 0 if valid is None or valid > size - 3 else 3)

    def body(t):
        params = (t.source.dtype, width or tile.threads, tile.count)
        load, store = (t.make(scope + name, *params, algorithm=algorithm) for name in ("Load", "Store"))
        options = {"valid_items": t.late(valid), "offset": t.index // width * size if width else t.late(offset)}
        default = {} if valid is None else {"default": -7}
        if width:
            items = load.load(t.source, **options, **default)
            store.store(t.spare, items, **options)
        else:
            needs = "TRANSPOSE" in algorithm
            items = load(t.source, storage=t.storage(load) if needs else None, **options, **default)
            store(t.spare, items, storage=t.storage(store) if needs else None, **options)
        fx.barrier()
        return [items, t.own(t.spare)]

    keys = tile.keys.view(f"i{tile.keys.itemsize}")
    loaded = first(np.roll(keys, -offset), valid, size)
    items = loaded.filled(-7)
    return body, [tile.striped(items, width) if algorithm == "STRIPED" else items, np.roll(loaded.filled(0), offset)]


def exchange(tile, method, algorithm=None, width=None):
    ranks, wave = tile.values, tile.width()
    if width:
        ranks = np.argsort(ranks.reshape(-1, width * tile.count)).ravel()
    is_guarded = method.endswith(("guarded", "flagged"))

    def body(t):
        if width:
            made = t.make("WarpExchange", t.dtype, width, tile.count, algorithm=algorithm)
            groups = fx.Array[made.SharedStorage, tile.threads // width]
            storage = None if algorithm == "SHUFFLE" else t.allocator.allocate(groups).peek()[t.index // width]
        else:
            made, storage = t.block("BlockExchange", tile.count, algorithm=algorithm)
        places = fx.Vector.from_elements([each * 2 - 9 if is_guarded else each for each in t.values])
        extra = [places] * ("scatter" in method) + [[each % 3 for each in t.values]] * ("flagged" in method)
        return [getattr(made, method)(t.keys, *extra, storage=storage, **{"default": 5} if is_guarded else {})]

    keys = tile.keys
    if "scatter" in method:
        places = (
            ranks * 2 - 9
            if is_guarded
            else ranks + np.arange(tile.size) // (size := (width or tile.threads) * tile.count) * size
        )
        kept = (places >= 0) & (places < tile.size) & (ranks % 3 != 0 if "flagged" in method else True)
        keys = np.full_like(keys, 5)
        keys[places[kept]] = tile.keys[kept]
    width_now = wave if "warp_striped" in method else width
    if method.endswith("striped_to_blocked"):
        return body, [tile.from_striped(keys, width_now)], ranks
    return body, [keys if method.endswith("to_blocked") else tile.striped(keys, width_now)], ranks


def warp_sort(tile, name, width=None, pairs=False, custom=False, valid=None):
    width, is_stable = tile.width(width), name == "merge"
    size = width * tile.count

    def body(t):
        # An unstable sort gets values that equal keys share.
        values = t.values if is_stable else [fx.Int32(key) * 3 for key in t.keys]
        options = {"width": width, "valid_items": t.late(valid), "compare_op": (lambda a, b: a > b) if custom else None}
        found = getattr(t.coop, f"warp_{name}_sort")(t.keys, values if pairs else None, **options)
        found = list(found) if pairs else [found]
        return found if is_stable or not t.dtype.is_float else [found[0] + t.dtype(0)]  # which makes the zeros alike

    keys, values = (tile.keys, tile.values) if is_stable else (tile.from_striped(tile.keys, width),) * 2
    order = np.concatenate([sort_order(keys[at : at + size], valid, custom) + at for at in range(0, tile.size, size)])
    if is_stable:
        return body, [first(each[order], valid, size) for each in (keys, values)[: 1 + pairs]]
    columns = [keys + keys.dtype.type(0)] + ([keys.astype(np.int32) * 3] if pairs else [])
    return body, [tile.striped(first(each[order], valid, size), width) for each in columns]


def merge_sort(tile, pairs=False, descending=False, custom=False, valid=None, fill=None):
    def body(t):
        made, storage = t.block("BlockMergeSort", tile.count, dtype=(t.dtype, fx.Int32) if pairs else None)
        options = {"descending": descending, "valid_items": t.late(valid), "oob_default": fill}
        found = made(
            t.keys, t.values if pairs else None, storage=storage, compare_op=by_low_bits if custom else None, **options
        )
        return list(found) if pairs else [found]

    order = sort_order(tile.keys & 15 if custom else tile.keys, valid, descending)
    columns = [tile.keys[order], tile.values[order]][: 1 + pairs]
    if fill is not None:
        columns = [first(each, valid, tile.size).filled(rest) for each, rest in zip(columns, (fill, 0), strict=False)]
    return body, columns


def ordered_bits(keys):
    """The rank of each key among all the numbers of its type, with the zeros as one."""
    bits, sign = keys.view(f"u{keys.itemsize}"), 1 << 8 * keys.itemsize - 1
    if keys.dtype.kind == "f":
        return np.where(keys < 0, ~bits, bits | sign)
    return bits ^ sign if keys.dtype.kind == "i" else bits


def radix_sort(tile, algorithm=None, pairs=False, descending=False, bits=None, striped=False, fields=False):
    begin, end = bits or (0, None)

    def body(t):
        made, storage = t.block(
            "BlockRadixSort", tile.count, dtype=(t.dtype, fx.Int32) if pairs else None, algorithm=algorithm
        )
        name = "sort" + "_descending" * descending + "_blocked_to_striped" * striped
        decomposer = (lambda key: (key < 0, fx.Int8(key), fx.Uint16(key >> 8))) if fields else None
        found = (made if name == "sort" else getattr(made, name))(
            t.keys, t.values if pairs else None, storage=storage, begin_bit=begin, end_bit=end, decomposer=decomposer
        )
        return list(found) if pairs else [found]

    keys = tile.keys
    digits = (keys < 0) << 24 | (keys ^ 128) % 256 << 16 | (keys >> 8) % 65536 if fields else ordered_bits(keys)
    order = stable_order(digits if bits is None else digits >> begin & (1 << end - begin) - 1, descending)
    return body, [(tile.striped if striped else tile.blocked)(each[order]) for each in (keys, tile.values)[: 1 + pairs]]


def radix_rank(tile, algorithm, bits, descending=False, prefix=False, extract=False, capacity=8):
    begin, end = bits
    is_striped = algorithm.startswith("MATCH")

    def body(t):
        generic = t.coop.BlockRadixRank.with_radix_bits(capacity)
        made, counts = generic[t.dtype, tile.threads, tile.count, t.coop.BlockRadixRankAlgorithm[algorithm]], []
        options = {"begin_bit": begin, "end_bit": end}
        if extract:
            options = {"radix_bits": end - begin, "digit_extractor": lambda key: fx.Int32(key < 0) + fx.Int32(key < 50)}
        callback = counts.append if prefix and is_striped else None
        found = made.rank(
            t.keys,
            storage=t.storage(made),
            descending=descending,
            with_prefix=prefix,
            count_callback=callback,
            **options,
        )
        return [*found, *counts] if prefix else [found]

    keys = tile.from_striped(tile.keys, tile.width()) if is_striped else tile.keys
    digits = (
        (keys < 0) * 1 + (keys < 50) if extract else keys.view(f"u{keys.itemsize}") >> begin & (1 << end - begin) - 1
    )
    ranks = np.argsort(stable_order(digits, descending)).astype(np.int32)
    expected = [tile.striped(ranks, tile.width()) if is_striped else ranks]
    if prefix:
        bins = 1 << end - begin
        counts = np.bincount(digits.astype(int), minlength=-(-bins // tile.threads) * tile.threads)
        starts = tile.size - counts.cumsum() if descending else counts.cumsum() - counts
        expected += [first(starts.astype(np.int32), bins, len(starts)), counts.astype(np.int32)][: 1 + is_striped]
    return body, expected


def top_k(tile, algorithm, k, pairs=False, largest=True, valid=None):
    def body(t):
        made, storage = t.block(
            "BlockTopK", tile.count, dtype=(t.dtype, fx.Int32) if pairs else None, algorithm=algorithm
        )
        method = getattr(made, ("max" if largest else "min") + ("_pairs" if pairs else "_keys"))
        return list(method(t.keys, *[t.values] * pairs, t.late(k), t.late(valid), storage=storage))

    order, count = sort_order(tile.keys, valid, largest), min(k, tile.size if valid is None else valid)
    if algorithm == "AIR":
        order[:count].sort()
    columns = [first(each[order], count, tile.size) for each in (tile.keys, tile.values)[: 1 + pairs]]
    return body, [*columns, np.arange(tile.size) < count]


def histogram(tile, algorithm, bins, counter="i4"):
    def body(t):
        made, storage = t.block("BlockHistogram", bins, dtype=(fx.Int32, TYPES[counter]), algorithm=algorithm)
        made([(each >> 1) * (each & 1) - 2 for each in t.values], storage=storage)
        counts = made.composite(t.values[0], storage=storage)
        return [[counts[(t.index + at) % bins] for at in range(0, bins, tile.threads)]]

    items = np.concatenate([(tile.values >> 1) * (tile.values & 1) - 2, tile.values[:: tile.count]])
    counts = np.bincount(items[items >= 0], minlength=bins).astype(counter)
    return body, [counts[np.add.outer(np.arange(tile.threads), range(0, bins, tile.threads)) % bins]]


def run_length(tile, each, offset=0, offsets="i4", from_starts=False):
    lengths = tile.values % 4
    starts, total = lengths.cumsum() - lengths + 2 * from_starts, lengths.sum() + 2 * from_starts

    def body(t):
        made, storage = t.block("BlockRunLengthDecode", tile.count, dtype=(t.dtype, TYPES[offsets]))
        given, options = [TYPES[offsets](each) for each in t.values], {"decoded_items_per_thread": each, "default": 3}
        if not from_starts:
            return list(made(t.keys, given, storage=storage, offset=t.late(offset), **options))
        decoder = made.init_with_run_offsets(t.keys, given, storage=storage, total=t.late(int(total)))
        return [part for at in (0, offset) for part in decoder.decode(offset=t.late(at), **options)]

    def window(offset):
        places = np.arange(tile.threads * each) + offset
        runs, is_inside = starts.searchsorted(places, "right") - 1, (places >= starts[0]) & (places < total)
        relative = np.where(is_inside, places - starts[runs], -1).astype(offsets)
        return [
            np.where(is_inside, tile.keys[runs], tile.keys.dtype.type(3)),
            relative,
            np.full(tile.threads, total, offsets),
        ]

    return (body, window(0) + window(offset), starts) if from_starts else (body, window(offset), lengths)


def shuffle(tile, method, distance=1, given=None):
    def body(t):
        made, storage = t.block("BlockShuffle")
        if method == "up":
            return list(made.up(t.keys, storage=storage, predecessor=given, return_suffix=True))
        if method == "down":
            return list(made.down(t.keys, storage=storage, successor=given, return_prefix=True))
        options = {"fill": given} if method == "offset" else {}
        return [getattr(made, method)(t.keys[0], t.late(distance), storage=storage, **options)]

    keys = tile.keys
    if method in ("up", "down"):
        end, step = (0, 1) if method == "up" else (-1, -1)
        moved = np.roll(keys, step)
        moved[end] = keys[end] if given is None else given
        return body, [moved, keys[~end].repeat(tile.threads)]
    own, source = keys[:: tile.count], np.arange(tile.threads) + distance
    is_inside = (source == source % tile.threads) | (method == "rotate")
    return body, [np.where(is_inside, own[source % tile.threads], own if given is None else keys.dtype.type(given))]


def difference(tile, side, given=None, valid=None, widen=False):
    def body(t):
        made, storage = t.block("BlockAdjacentDifference")
        options = {"storage": storage, "predecessor" if side == "left" else "successor": given}
        if widen:
            options |= {"op": lambda a, b: fx.Int32(a) - 2 * fx.Int32(b), "output_dtype": fx.Int32}
        if valid is None:
            return [getattr(made, f"subtract_{side}")(t.keys, **options)]
        return [getattr(made, f"subtract_{side}_partial_tile")(t.keys, t.late(valid), **options)]

    found = tile.keys.astype(np.int32 if widen else tile.kind)
    part = found[:valid]
    others = np.roll(part, 1 if side == "left" else -1)
    if len(part):
        others[0 if side == "left" else -1] = given or 0
    part -= others * (1 + widen)
    return body, [found]


def discontinuity(tile, method, given=None, indexed=False):
    def body(t):
        made, storage = t.block("BlockDiscontinuity")
        options = {"flag_op": lambda a, b, index: (a < b) | (index % 5 == 0)} if indexed else {}
        options |= {"predecessor": given, "return_predecessors": True} if "heads" in method else {}
        options |= {"successor": given} if "tails" in method else {}
        found = getattr(made, f"flag_{method}")([t.dtype(key & 1) for key in t.keys], storage=storage, **options)
        return list(found) if "heads" in method else [found]

    keys = tile.keys & 1
    ring = np.concatenate([[keys[-1] if given is None else given], keys, [given or 0]]).astype(keys.dtype)
    flags = (ring[:-1] < ring[1:]) | (np.arange(tile.size + 1) % 5 == 0) if indexed else ring[:-1] != ring[1:]
    flags[[0, -1]] |= given is None
    heads, tails, before = flags[:-1], flags[1:], ring[:-2]
    return body, {"heads": [heads, before], "tails": [tails], "heads_and_tails": [heads, tails, before]}[method]


def total(tile, name):
    def body(t):
        if name.startswith("warp"):
            return [getattr(t.coop, name)(t.keys)]
        made, storage = t.block(name)
        return [(made.sum if name == "BlockReduce" else made.exclusive_sum)(t.keys, storage=storage)]

    groups = tile.keys.reshape(-1, tile.count * (tile.width() if name.startswith("warp") else tile.threads))
    if name in ("warp_sum", "BlockReduce"):
        return body, [groups.sum(axis=1, dtype=tile.kind).repeat(tile.threads // len(groups))]
    return body, [groups.cumsum(axis=1, dtype=tile.kind) - groups]


class Case:
    """A family with its options, among which may be the fields of its `Tile`."""

    def __init__(self, family, *arguments, universal=False, **options):
        words = [family.__name__, *map(str, arguments), *(f"{key}={value}" for key, value in options.items())]
        self.name = " ".join(words + ["universal"] * universal)
        self.fields = {
            field.name: options.pop(field.name) for field in dataclasses.fields(Tile) if field.name in options
        }
        self.family, self.arguments, self.options, self.universal = family, arguments, options, universal

    def __repr__(self):
        return self.name

    def check(self, wave, run):
        """`run(launcher, *arguments)` must launch, and leave the results in the arrays."""
        tile = Tile(**self.fields, wave=wave)
        body, expected, *own_values = self.family(tile, *self.arguments, **self.options)
        keys, values = tile.keys.view(f"i{tile.keys.itemsize}"), (*own_values, tile.values)[0].astype(np.int32)
        is_wide = any(each.dtype.itemsize == 8 for each in (keys, *expected))
        word = fx.Int64 if is_wide else fx.Int32
        expected = np.ma.concatenate([_bits(tile.blocked(each)) for each in expected], axis=1)
        found = np.zeros((ROWS, tile.threads), f"i{word.width // 8}")

        def work(keys, values, spare, out, zero):
            thread = Thread(tile, fx.coop.universal if self.universal else fx.coop, keys, values, spare, zero)
            numbers = [each for run in body(thread) for each in ([run] if isinstance(run, fx.Numeric) else run)]
            assert len(numbers) == expected.shape[1] <= ROWS
            for row, number in enumerate(numbers):
                signed = number if number.dtype is fx.Boolean else number.bitcast(SIGNED[number.dtype.width])
                out[thread.index + row * tile.threads] = word(signed)

        @flyc.kernel
        def kernel(keys: fx.Tensor, values: fx.Tensor, spare: fx.Tensor, out: fx.Tensor, zero: fx.Int32):
            work(keys, values, spare, out, zero)

        threads = tile.threads

        @flyc.jit
        def launcher(keys: fx.Tensor, values: fx.Tensor, spare: fx.Tensor, out: fx.Tensor, zero: fx.Int32):
            kernel(keys, values, spare, out, zero).launch(grid=(1, 1, 1), block=(threads, 1, 1))

        run(launcher, keys, values, np.zeros_like(keys), found.ravel(), 0)
        found = found[: expected.shape[1]].T
        np.testing.assert_array_equal(found, np.where(np.ma.getmaskarray(expected), found, expected.data), self.name)


def _bits(array):
    array = np.ma.array(array)
    signed = array.data if array.dtype == bool else np.ascontiguousarray(array.data).view(f"i{array.itemsize}")
    return np.ma.array(signed.astype(np.int64), mask=np.ma.getmaskarray(array))


BLOCK_TRANSFERS = ("DIRECT", "STRIPED", "VECTORIZE", "TRANSPOSE", "WARP_TRANSPOSE", "WARP_TRANSPOSE_TIMESLICED")

# The usual ways to call each collective, by its name. Unless a case says otherwise: 256 threads with four Int32 each.
USUAL = {
    "WarpLoad, WarpStore": [
        *(Case(transfer, name, width=32) for name in BLOCK_TRANSFERS[:4]),
        Case(transfer, "VECTORIZE", width=32, valid=101),
    ],
    "BlockLoad, BlockStore": [
        *(Case(transfer, name) for name in BLOCK_TRANSFERS),
        *(Case(transfer, name, valid=901) for name in ("DIRECT", "VECTORIZE", "TRANSPOSE")),
    ],
    "WarpExchange": [
        Case(exchange, "blocked_to_striped", "SHARED", width=32),
        Case(exchange, "scatter_to_striped", "SHARED", width=16),
        Case(exchange, "striped_to_blocked", "SHUFFLE", width=8, count=8),
    ],
    "BlockExchange": [
        Case(exchange, "blocked_to_striped"),
        Case(exchange, "warp_striped_to_blocked"),
        Case(exchange, "scatter_to_blocked"),
        Case(exchange, "scatter_to_striped_flagged"),
        Case(exchange, "striped_to_blocked", "WARP_TIME_SLICING"),
    ],
    "WarpBitonicSort": [
        Case(warp_sort, "bitonic", count=1),
        Case(warp_sort, "bitonic", kind="f4"),
        Case(warp_sort, "bitonic", pairs=True, count=2),
        Case(warp_sort, "bitonic", width=16, count=3, custom=True, valid=40),
    ],
    "WarpMergeSort": [
        Case(warp_sort, "merge"),
        Case(warp_sort, "merge", kind="f4", pairs=True, count=2),
        Case(warp_sort, "merge", width=16, count=3, custom=True, valid=40),
    ],
    "BlockMergeSort": [
        Case(merge_sort),
        Case(merge_sort, kind="f4", pairs=True, descending=True),
        Case(merge_sort, pairs=True, custom=True, valid=901, fill=-1),
        Case(merge_sort, kind="i8", count=8, threads=128),
    ],
    "BlockRadixSort": [
        Case(radix_sort),
        Case(radix_sort, "RADIX_DIGIT", kind="f4", pairs=True, descending=True),
        Case(radix_sort, kind="f2", bits=(2, 10), pairs=True, striped=True),
    ],
    "BlockRadixRank": [
        Case(radix_rank, "BASIC", (0, 4)),
        Case(radix_rank, "MATCH", (8, 16), prefix=True, descending=True),
        Case(radix_rank, "MATCH_EARLY_COUNTS_ANY", (0, 32)),
    ],
    "BlockTopK": [
        Case(top_k, "MERGE", 50),
        Case(top_k, "AIR", 50, kind="f4", pairs=True),
        Case(top_k, "AIR", 300, largest=False, valid=901),
    ],
    "BlockHistogram": [Case(histogram, "ATOMIC", 256), Case(histogram, "SORT", 100)],
    "BlockRunLengthDecode": [Case(run_length, 4), Case(run_length, 4, 200, count=1, from_starts=True)],
    "BlockShuffle": [Case(shuffle, "up"), Case(shuffle, "offset", -3, given=9), Case(shuffle, "rotate", -300)],
    "BlockAdjacentDifference": [Case(difference, "left"), Case(difference, "right", given=4, valid=901)],
    "BlockDiscontinuity": [Case(discontinuity, "heads"), Case(discontinuity, "heads_and_tails", given=1, indexed=True)],
    "Reductions and scans": [
        Case(total, name) for name in ("warp_sum", "warp_exclusive_sum", "BlockReduce", "BlockScan")
    ],
}
