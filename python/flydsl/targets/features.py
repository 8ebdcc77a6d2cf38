"""How instruction sets differ, by name. The emulator's `Features` is generated from this class."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Features(NamedTuple):
    """What an instruction set has. A choice of encoding is named after the first chip that had it."""

    # Encodings
    memory_encoding: Literal["gfx9", "gfx940", "gfx10", "gfx11", "gfx12"]  # where memory instructions have their fields
    wait_encoding: Literal["gfx9", "gfx10", "gfx11"]  # where `s_waitcnt` has its counts
    buffer_descriptor: Literal["gfx9", "gfx10", "gfx11", "gfx1250"]
    hardware_registers: Literal["gfx9", "gfx940", "gfx10", "gfx1030", "gfx11", "gfx12"]  # what `s_getreg` takes
    null_register: int  # the scalar operand that reads as zero and drops writes, or 0 if there is none
    first_long_opcode: int  # the VOP3 opcodes below it are long forms of short instructions
    wave_index_shift: int  # where the register that describes a workgroup has the wave's number
    long_literals: bool  # an instruction of two words can have a literal

    # The vector ALU
    sdwa: bool
    dpp8: bool  # and patterns that read inactive lanes
    dpp_row_xmask: bool
    dpp_across_rows: bool  # shifts of the whole wave, and broadcasts to the next rows
    long_dpp: bool  # VOP3 and VOP3P take patterns
    half_registers: bool  # a short instruction can name either half of a register
    zeroes_high_halves: bool  # most results of 16 bits clear the other half
    compares_only_to_exec: bool  # `v_cmpx` writes no other mask
    permute_lanes: int  # `ds_permute` stays within groups of so many lanes
    dot_products: bool  # of pairs of f16, summed in f32
    fused_mix: bool  # the multiply-add of f16 and f32 is `v_fma_mix`, not `v_mad_mix`

    # Registers and waves
    wave32: bool
    workgroup_processors: bool  # a block can spread over two compute units
    accumulators: bool  # a second kind of vector register, for matrix instructions
    unified_registers: bool  # one file for both kinds, which memory instructions can both use
    packed_thread_ids: bool  # the three thread ids arrive together in v0
    architected_group_ids: bool  # the block's ids and the wave's number arrive in trap registers
    architected_scratch: bool  # the hardware sets up scratch memory, and passes no offset to the wave
    frees_registers: bool  # a wave can give up its registers by a message
    store_counter: bool  # what returns nothing has a counter of its own

    # For the profile and the timing model
    interleaved_lds_reads: bool  # the lanes that read 16 bytes together are not neighbours
    transcendental_pipe: bool
    slow_doubles: bool
    matrix_stops_vector: bool  # matrix instructions occupy the vector ALU

    # What came with gfx1250
    wide_literals: bool = False  # of 64 bits
    register_banks: bool = False  # a wave has up to four banks of 256 vector registers
    scaled_offsets: bool = False  # the offset beside a scalar base has a sign, and may count elements
    scratch_by_lane: bool = False  # a flat address in scratch memory holds the lane's number
    always_preloads: bool = False  # a kernel has no entry for firmware that cannot preload arguments
    single_constants: bool = False  # to an instruction on bf16, a float constant is a whole f32
    repeats_scalars: bool = False  # a packed instruction on f32 reads one scalar register for both halves
    unsigned_fp8: bool = False  # `clamp` makes a conversion's format E5M3
    named_barriers: bool = False
    async_copies: bool = False  # between global memory and LDS, by the lanes and by the tensor data mover
    clusters: bool = False


GFX9 = Features(
    memory_encoding="gfx9",
    wait_encoding="gfx9",
    buffer_descriptor="gfx9",
    hardware_registers="gfx9",
    null_register=0,
    first_long_opcode=0x1C0,
    wave_index_shift=6,
    long_literals=False,
    sdwa=True,
    dpp8=False,
    dpp_row_xmask=False,
    dpp_across_rows=True,
    long_dpp=False,
    half_registers=False,
    zeroes_high_halves=True,
    compares_only_to_exec=False,
    permute_lanes=64,
    dot_products=False,
    fused_mix=False,
    wave32=False,
    workgroup_processors=False,
    accumulators=False,
    unified_registers=False,
    packed_thread_ids=False,
    architected_group_ids=False,
    architected_scratch=False,
    frees_registers=False,
    store_counter=False,
    interleaved_lds_reads=True,
    transcendental_pipe=False,
    slow_doubles=False,
    matrix_stops_vector=False,
)
GFX906 = GFX9._replace(dot_products=True, fused_mix=True)
GFX908 = GFX906._replace(accumulators=True)
GFX90A = GFX908._replace(unified_registers=True, packed_thread_ids=True)
GFX940 = GFX90A._replace(memory_encoding="gfx940", hardware_registers="gfx940", architected_scratch=True)
GFX10 = GFX9._replace(
    memory_encoding="gfx10",
    wait_encoding="gfx10",
    buffer_descriptor="gfx10",
    hardware_registers="gfx10",
    null_register=125,
    first_long_opcode=0x200,
    wave_index_shift=20,
    long_literals=True,
    dpp8=True,
    dpp_row_xmask=True,
    dpp_across_rows=False,
    zeroes_high_halves=False,
    compares_only_to_exec=True,
    permute_lanes=32,
    fused_mix=True,
    wave32=True,
    workgroup_processors=True,
    store_counter=True,
    interleaved_lds_reads=False,
    transcendental_pipe=True,
    slow_doubles=True,
    matrix_stops_vector=True,
)
GFX1011 = GFX10._replace(dot_products=True)
GFX1030 = GFX1011._replace(hardware_registers="gfx1030")
GFX11 = GFX1030._replace(
    memory_encoding="gfx11",
    wait_encoding="gfx11",
    buffer_descriptor="gfx11",
    hardware_registers="gfx11",
    null_register=124,
    sdwa=False,
    long_dpp=True,
    half_registers=True,
    packed_thread_ids=True,
    architected_scratch=True,
    frees_registers=True,
)
GFX12 = GFX11._replace(memory_encoding="gfx12", hardware_registers="gfx12", architected_group_ids=True)
GFX1250 = GFX12._replace(
    buffer_descriptor="gfx1250",
    workgroup_processors=False,
    wide_literals=True,
    register_banks=True,
    scaled_offsets=True,
    scratch_by_lane=True,
    always_preloads=True,
    single_constants=True,
    repeats_scalars=True,
    unsigned_fp8=True,
    named_barriers=True,
    async_copies=True,
    clusters=True,
)
