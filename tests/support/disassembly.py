"""Compares the emulator's decoder with llvm-objdump 22: lengths, mnemonics, operands and modifiers."""

import ctypes
import io
import re
import struct
import tempfile
from pathlib import Path

import numpy as np
from elftools.elf.elffile import ELFFile

import isa_provider
from flydsl.codeobject import read_kernels
from flydsl.targets import get_target
from support.emulator import clang, hip

_LINE = re.compile(r"^\w+ <p\d+>:\n\t(\S.*?)\s*// [0-9A-F]{12}: ((?:[0-9A-F]{8} ?)+)", re.MULTILINE)
_OURS = re.compile(r"(-?)(\|?)(?:([sva])\[(\d+):(\d+)\]|(0x\w+)|(\w+))(?:\.(\d+):(\d+))?\|?")
_THEIRS = re.compile(r"(sext\(|neg\(|lit(?:64)?\()?(-(?![\d.]))?(\|?)([^|)]+?)(?:\.([lh]))?\|?\)?")
_NAMED = {"vcc": (106, 107), "exec": (126, 127), "flat_scratch": (102, 103), "xnack_mask": (104, 105), "m0": (124, 124)}
_APERTURES = {"src_shared_base": 1 << 48, "src_private_base": 1 << 49}
_APERTURES |= {"src_shared_limit": 1 << 48 | 2**32 - 1, "src_private_limit": 1 << 49 | 2**32 - 1}
_APERTURES |= {"src_flat_scratch_base_lo": 1 << 58, "src_flat_scratch_base_hi": 1 << 26}
_SELECTS = {"DWORD": (0, 32), "WORD_0": (0, 16), "WORD_1": (16, 16), **{f"BYTE_{i}": (8 * i, 8) for i in range(4)}}
_MEMORY = re.compile(r"(ds|flat|global|cluster|scratch|t?buffer)_|s_(buffer_)?(load|store|atomic)")
# LLVM prints the operands of these in words, and those of the last few mean nothing to an emulator.
_SYMBOLIC = re.compile(
    r"s_(wait|sleep_|delay|sendmsg|[gs]etreg|set_gpr|version|clause|barrier|.*prefetch|atc|dcache|call|wakeup_|monitor)"
    r"|\w+_prefetch_b8"
)
_WMMA_CHOICES = {
    "matrix_a_fmt": "cbsz", "matrix_b_fmt": "blgp", "matrix_a_scale": "a_scale", "matrix_b_scale": "b_scale",
    "matrix_a_scale_fmt": "a_scale_fmt", "matrix_b_scale_fmt": "b_scale_fmt",
}  # fmt: skip
_WMMA_NUMBERS = {"BF8": 1, "FP6": 2, "BF6": 3, "FP4": 4, "ROW1": 1, "E5M3": 1, "E4M3": 2}
_LANE_PATTERN = re.compile(r"dpp8|quad_perm|row_|wave_")


def _register(text):
    if match := re.fullmatch(r"(s|v|a|ttmp)(?:(\d+)|\[(\d+):(\d+)\])", text):
        base = 108 if match[1] == "ttmp" else 0
        return "s" if base else match[1], base + int(match[2] or match[3]), base + int(match[2] or match[4])
    name, half = re.fullmatch(r"(.*?)(_lo|_hi)?", text).groups()
    if name not in _NAMED:
        return None
    low, high = _NAMED[name]
    return "s", high if half == "_hi" else low, low if half == "_lo" else high


def _patterns(text):
    """The bits that a printed constant can stand for, in an operand of any type."""
    if text in _APERTURES:
        return {_APERTURES[text], _APERTURES[text] % 2**32}
    if "." in text:
        value = 0.15915494309189532 if text.startswith("0.159") else float(text)
        half, single, double = (int.from_bytes(struct.pack(f"<{code}", value), "little") for code in "efd")
        return {half, single >> 16, single, double}
    value = int(text, 0)
    return {value % 2**32, value % 2**64, value << 32, int(np.uint64(value % 2**64).astype(np.int32)) % 2**64}


def _same(theirs, ours, select):
    wrapper, minus, bars, core, half = _THEIRS.fullmatch(theirs).groups()
    our_minus, our_bars, file, first, last, number, word, shift, bits = _OURS.fullmatch(ours).groups()
    part = (int(shift or 0), int(bits or 32))
    if select is not None and part != select:
        return False
    if half and part[0] // 16 != (half == "h"):
        return False
    if (bool(minus) or wrapper == "neg(", bool(bars)) != (bool(our_minus), bool(our_bars)):
        return False
    if register := _register(core):
        return file is not None and register == (file, int(first), int(last))
    if core in ("src_scc", "src_vccz", "src_execz"):
        return core == f"src_{word}"
    size = 2**16 if part == (0, 16) else 2**64  # of a half's literal, LLVM prints only what is read
    return number is not None and int(number, 16) % size in {pattern % size for pattern in _patterns(core)}


def _bits(text):
    return sum(int(digit) << i for i, digit in enumerate(re.findall(r"\d", text or "")))


def _expected_modifiers(name, modifiers, operand_count):
    expected = {key: int(key in modifiers) for key in ("clamp", "idxen", "offen", "scale_offset")}
    expected["dpp"] = int(any(_LANE_PATTERN.match(key) for key in modifiers))
    expected["lds"] = int("lds" in modifiers or "_load_lds_" in name)
    expected["omod"] = {"2": 1, "4": 2}.get(modifiers.get("mul"), 3 if "div" in modifiers else 0)
    if name.startswith(("v_mfma", "v_smfmac")):
        expected |= {key: int(modifiers.get(key, 0)) for key in ("cbsz", "abid", "blgp")}
        expected["blgp"] |= _bits(modifiers.get("neg"))
    elif name.startswith("v_swmmac"):
        expected |= {key: _bits(modifiers.get(key)) for key in ("neg_lo", "neg_hi")}
        expected["op_sel"] = int(modifiers.get("index_key", 0))
    elif name.startswith(("v_pk_", "v_wmma")) and name != "v_pk_fmac_f16":
        expected |= {key: _bits(modifiers.get(key)) for key in ("op_sel", "neg_lo", "neg_hi")}
        if name.startswith("v_pk_"):
            expected["op_sel_hi"] = _bits(modifiers.get("op_sel_hi", "111")) | 7 & -1 << operand_count - 1
    if name.startswith("v_wmma"):
        for theirs, ours in _WMMA_CHOICES.items():
            expected[ours] = _WMMA_NUMBERS.get(modifiers.get(theirs, "").rpartition("_")[2], 0)
    if name.startswith("v_cvt_scale_"):
        expected["op_sel"] = int(modifiers.get("scale_sel", 0))
    if _MEMORY.match(name) and not modifiers.get("offset", "").startswith("swizzle"):
        offsets = [int(modifiers.get(key, "0"), 0) for key in ("offset", "offset0", "offset1")]
        expected["immediate"] = offsets[0] + offsets[1] + (offsets[2] << 8)
    if "bitop3" in modifiers:
        expected["immediate"] = int(modifiers["bitop3"], 0)
    return expected


def _split(text):
    """The mnemonic, the operands and the modifiers of one of LLVM's lines."""
    name, _, rest = text.partition(" ")
    operands, modifiers = [], {}
    for word in re.findall(r"(?:[^\s,\[(]|\[.*?\]|\(.*?\))+", rest):
        if match := re.fullmatch(r"([a-z]\w+):(.*)", word):
            modifiers[match[1]] = match[2]
        elif re.fullmatch(
            r"clamp|idxen|offen|lds|glc|slc|dlc|sc[01]|nt|scc|nv|scale_offset|matrix_._reuse|row_\w*mirror", word
        ):
            modifiers[word] = ""
        elif word != "off":
            operands.append(word)
    return re.sub(r"(_e32|_e64|_sdwa|_dpp)+$", "", name), operands, modifiers


def _difference(theirs, ours):
    """Say how our description of one operation differs from LLVM's, or return None."""
    name, operands, modifiers = _split(theirs)
    our_name, *words = ours.split()
    if name != our_name:
        return "the mnemonic"
    if _SYMBOLIC.match(name):
        return None
    if name.startswith("v_dot") and _bits(modifiers.get("neg_lo")) & 4 and "iu" not in name:
        operands[3] = f"neg({operands[3]})"
    our_modifiers = {key: int(value) for key, _, value in (word.partition("=") for word in words) if value}
    remaining = [word for word in words if "=" not in word]
    expected, in_memory = _expected_modifiers(name, modifiers, len(operands)), _MEMORY.match(name)
    if name.startswith("s_") and operands and not _register(operands[-1]) and (in_memory or not remaining):
        last = operands.pop()
        offset = int(modifiers.get("offset", "0"), 0) if last == "null" else int(last, 0)
        expected["immediate"] = offset if in_memory else (offset + 2**15) % 2**16 - 2**15
    if re.match(r"s_\w+k_(\w\w_)?i32", name):  # LLVM prints the 16 bits, which the hardware extends
        operands[-1] = str((int(operands[-1], 0) + 2**15) % 2**16 - 2**15)
    selects = [_SELECTS[modifiers[key]] for key in ("src0_sel", "src1_sel") if key in modifiers]
    first_source = len(operands) - len(selects) - bool(re.match(r"v_(cndmask|addc|subb|\w+_co_ci)", name))
    selects = dict(enumerate(selects, first_source)) | {0: _SELECTS.get(modifiers.get("dst_sel"))}
    destination, position = remaining[:1], 0
    for index, operand in enumerate(operands):
        if operand == "null":  # we drop it as a destination, and read it as 0
            continue
        operand = operand.replace("-null", "neg(0)").replace("null", "0")
        start = 0 if in_memory else position  # the operands of memory instructions are kept in another order
        found = [i for i in range(start, len(remaining)) if _same(operand, remaining[i], selects.get(index))]
        if not found:
            return f"operand {index}"
        position = found[0]
        del remaining[position]
    # We also list what an instruction implies: VCC, EXEC, SCC, and a destination that it reads.
    implied = {word.partition(":")[0] for word in destination} | {"s[106", "s[126", "scc"}
    if extra := [word for word in remaining if word.partition(":")[0] not in implied and word != "0x0"]:
        return f"the extra operands {extra}"
    if "op_sel_hi" in expected:
        our_modifiers["op_sel_hi"] = our_modifiers.get("op_sel_hi", 0) | 7 & -1 << len(operands) - 1
    return next((f"`{key}`" for key, value in expected.items() if our_modifiers.get(key, 0) != value), None)


def decode(code, arch, lanes):
    """Our (description, refusal) of each different instruction in some bytes, by its words."""
    words = np.frombuffer(code, np.uint32)
    answer = hip.library().emuDisassemble(arch.encode(), lanes, code, ctypes.c_size_t(len(words)))
    decoded, at = {}, 0
    for line in answer.decode().splitlines():
        length, *rest = line.split("\t")
        decoded[tuple(words[at : at + int(length)].tolist())] = rest
        at += int(length)
    return decoded


def _spellings(words, arch, lanes):
    """Newer compilers put the constant 0 in unused sources of VOP3 and VOP3P, where LLVM 22.1.0 wants zero bits."""
    yield words
    if words[0] >> 16 in (0xCC35, 0xCC3A) and len(words) == 4:  # before a scaled WMMA, it wants v0 there
        yield words[0], words[1] & ~(511 << 18) | 256 << 18, *words[2:]
        return
    for first_bit in (18, 9):
        if words[0] >> 26 not in (0b110101, 0b110011) or words[1] >> first_bit & 511 != 128:
            return
        given, words = words, (words[0], words[1] & ~(511 << first_bit), *words[2:])
        if (
            decode(np.uint32(given).tobytes(), arch, lanes)[given]
            != decode(np.uint32(words).tobytes(), arch, lanes)[words]
        ):
            return  # the source is used after all
        yield words


def _providers(instructions, arch, lanes):
    """For a chip that LLVM 22 lacks: the provider's listing of a text that it assembles to the very same words."""
    readings = [
        (words, text)
        for relative in isa_provider.RELATIVES[arch]
        for words, (text, _) in _theirs(instructions, relative, lanes).items()
    ]
    made, accepted = isa_provider.assemble((text for _, text in readings), arch, lanes), {}
    for words, text in readings:
        if text in made:
            again = tuple(np.frombuffer(made[text].code, np.uint32).tolist())
            if (*words, 0, 0)[: len(again)] in _spellings(again, arch, lanes):
                accepted.setdefault(words, (made[text].listing, len(again)))
    return accepted


def _theirs(instructions, arch, lanes):
    """LLVM's (text, length) of each instruction that it accepts. It has to find the length for itself."""
    if arch in isa_provider.RELATIVES:
        return _providers(instructions, arch, lanes)
    trials = [(words, spelling) for words in instructions for spelling in _spellings(words, arch, lanes)]
    entry = ".type p{0},@function\np{0}: .long {1}, 0, 0\n"
    source = "".join(entry.format(i, ", ".join(map(str, words))) for i, (_, words) in enumerate(trials))
    features = ["+real-true16"] * get_target(arch).family.features.half_registers + ["+wavefrontsize64"] * (lanes == 64)
    with tempfile.TemporaryDirectory() as folder:
        path, chip = Path(folder, "k.o"), f"--mcpu={arch}"
        clang.tool("llvm-mc", "-triple=amdgcn-amd-amdhsa", chip, "-filetype=obj", f"-o={path}", source=source)
        lines = _LINE.findall(clang.tool("llvm-objdump", "-dz", chip, f"--mattr={','.join(features)}", path))
    accepted = {}
    for (words, _), (text, hexadecimal) in zip(trials, lines, strict=True):
        if not re.search(r"^\.|/\*|[Ii]nvalid", text):
            accepted.setdefault(words, (text, len(hexadecimal.split())))
    return accepted


def compare(decoded, arch, lanes):
    """For each decoded instruction, yield LLVM's text (None if it refuses), ours, and how they differ (None if not)."""
    accepted = _theirs(decoded, arch, lanes)
    for words, (ours, refusal) in decoded.items():
        text, length = accepted.get(words, (None, 0))
        problem = refusal or ("the length" if length != len(words) else None)
        parts = () if problem else zip(text.split(" :: "), ours.split(" :: "), strict=True)
        yield text, ours, problem or next(filter(None, (_difference(*pair) for pair in parts)), None)


def assert_decoder_agrees(code_object, arch):
    """Check every instruction of a code object, and return their mnemonics. Without llvm-objdump, skip the test."""
    (lanes,) = {kernel.wave_size for kernel in read_kernels(code_object).values()}
    decoded = decode(ELFFile(io.BytesIO(code_object)).get_section_by_name(".text").data(), arch, lanes)
    assert decoded, "the code object has no instruction"
    rows = list(compare(decoded, arch, lanes))
    problems = [f"{problem}: LLVM reads `{text}`, we read `{ours}`" for text, ours, problem in rows if problem]
    assert not problems, f"{len(problems)} instructions for {arch} differ in\n" + "\n".join(problems[:8])
    return {part.split()[0] for _, ours, _ in rows for part in ours.split(" :: ")}
