#include "loader/code_object.h"

#include <algorithm>

#include "isa/decode.h"
#include "loader/msgpack.h"

namespace emu {
namespace {

constexpr u32 kMaxArgumentBytes = 1 << 16, kMaxScratchBytes = 1 << 18;
// A kernel that recurses or calls through pointers cannot say how much stack it needs.
constexpr u32 kDynamicStackBytes = 8192;

void check_target(u32 flags, const Chip& chip, std::string_view target_id) {
  const u32 machine = field(flags, 0, 8);
  if (machine != chip.elf_machine) {
    const Chip* meant = std::ranges::find(kChips, machine, &Chip::elf_machine);
    fail(Status::NoBinaryForGpu, "the code object is for ",
         meant != std::end(kChips) ? text(meant->arch) : text("machine ", Hex{machine}), ", not for ", chip.arch);
  }
  for (const auto& [feature, first] : {std::pair{"xnack", 8u}, {"sramecc", 10u}}) {
    const u32 wanted = field(flags, first, 2);  // 2 is off and 3 is on; the others match any device
    if (wanted >= 2 && target_id.find(text(feature, wanted == 2 ? "+" : "-")) != target_id.npos) {
      fail(Status::NoBinaryForGpu, "the code object needs ", feature, wanted == 2 ? "-" : "+", ", but the device is ",
           target_id);
    }
  }
}

// With preloaded arguments, the first 256 bytes of code are for firmware that cannot preload.
u64 entry_offset(const KernelDescriptor& descriptor, const Chip& chip) {
  return descriptor.entry_offset + (field(descriptor.preload, 0, 7) && !chip.features.always_preloads ? 256 : 0);
}

}  // namespace

Kernel::Kernel(const CodeObject& owner, const Packed& metadata)
    : base(owner.base()), chip(owner.chip), name(metadata[".name"].string) {
  const auto symbol = owner.elf.symbols.find(metadata[".symbol"].string);
  if (symbol == owner.elf.symbols.end() || symbol->second.size != sizeof descriptor) {
    damaged("kernel `", name, "` has no descriptor");
  }
  descriptor = load<KernelDescriptor>(owner.memory.get() + symbol->second.address);
  const u64 start = symbol->second.address + entry_offset(descriptor, chip);
  for (const Elf::Segment& segment : owner.elf.segments) {
    if (!segment.executable || start - segment.address >= segment.contents.size() || segment.address % 4) continue;
    code_begin_ = u32(segment.address);
    code_ = {reinterpret_cast<const u32*>(owner.memory.get() + segment.address), segment.contents.size() / 4};
  }
  if (const auto function = owner.elf.symbols.find(name);
      code_.empty() && function != owner.elf.symbols.end() && function->second.size == 0) {
    fail(Status::NoBinaryForGpu, "kernel `", name,
         "` has no instructions. A compiler leaves none of a kernel that always does something undefined, such as "
         "dividing by zero");
  }
  prepare_code(start);
  if (const auto& sizes = metadata[".cluster_dims"].items; sizes.size() == 3) {
    for (u32 axis = 0; axis < 3; ++axis) cluster[axis] = u32(std::clamp<u64>(sizes[axis].number, 1, 1024));
  }
  if (descriptor.lds_bytes > chip.lds_bytes || descriptor.scratch_bytes > kMaxScratchBytes) {
    damaged("kernel `", name, "` asks for more LDS or scratch memory than ", chip.arch, " has");
  }
  scratch_bytes =
      u32(round_up(descriptor.scratch_bytes, 16)) + (bit(descriptor.properties, 11) ? kDynamicStackBytes : 0);
  const u64 limit = metadata[".max_flat_workgroup_size"].number;
  max_threads = limit == 0 ? 1024 : u32(std::min<u64>(limit, 1024));
  used_vgprs = u32(metadata[".vgpr_count"].number);
  used_sgprs = u32(metadata[".sgpr_count"].number);
  spills = u32(metadata[".vgpr_spill_count"].number + metadata[".sgpr_spill_count"].number);
  read_arguments(metadata);
}

Kernel::Kernel(const Chip& target, const Region& code, u64 descriptor_address, u32 scratch)
    : base(code.begin),
      chip(target),
      name(text(Hex{descriptor_address})),
      descriptor(load<KernelDescriptor>(pointer_to(descriptor_address))),
      scratch_bytes(u32(round_up(scratch, 16))),
      argument_bytes(descriptor.argument_bytes),
      code_(reinterpret_cast<const u32*>(code.begin), (code.end - code.begin) / 4) {
  prepare_code(descriptor_address + entry_offset(descriptor, chip) - base);
}

void Kernel::prepare_code(u64 start) {
  if (code_.empty() || start % 256 != 0) damaged("kernel `", name, "` does not start in its code");
  entry = u32(start);
  decoded_ = std::vector<std::atomic<const Instruction*>>(code_.size());

  const Features& has = chip.features;
  lanes = has.wave32 && bit(descriptor.properties, 10) ? 32 : 64;
  const u32 given = (field(descriptor.resources1, 0, 6) + 1) * (has.unified_registers || lanes == 32 ? 8 : 4);
  const u32 ordinary = has.unified_registers ? 4 * (field(descriptor.resources3, 0, 6) + 1) : kAccumulators;
  vector_registers = std::min(given, ordinary);
  accumulators = has.unified_registers ? given - vector_registers : has.accumulators ? given : 0;
  accumulators = std::min<u32>(accumulators, kAccumulators);
  if (has.register_banks) {
    vector_registers = 2 * given;
    banked_ = std::vector<std::atomic<const Instruction*>>(code_.size());
  }
  if (has.named_barriers) named_barriers = std::min(4 * field(descriptor.resources3, 14, 3), 16u);
}

void Kernel::read_arguments(const Packed& metadata) {
  const u64 total = metadata[".kernarg_segment_size"].number;
  if (total > kMaxArgumentBytes) damaged("kernel `", name, "` has ", total, " bytes of arguments");
  argument_bytes = u32(total);
  for (const Packed& argument : metadata[".args"].items) {
    const u64 offset = argument[".offset"].number, size = argument[".size"].number;
    const std::string_view kind = argument[".value_kind"].string;
    if (offset > total || size > total - offset) damaged("an argument of `", name, "` is outside its segment");
    if (kind != "by_value" && kind != "global_buffer" && !kind.starts_with("hidden_")) {
      fail(Status::NoBinaryForGpu, "kernel `", name, "` has an argument of the unknown kind `", kind, "`");
    }
    arguments.push_back({u32(offset), u32(size), std::string(kind)});
  }
}

const Instruction& Kernel::decode_at(u32 address) const {
  const u32 index = std::rotr(address - code_begin_, 2);
  if (index >= code_.size()) fail(Status::IllegalAddress, "a wave went to ", Hex{address}, ", outside the code");
  const std::lock_guard lock(mutex_);
  if (const Instruction* known = decoded_[index].load()) return *known;
  Instruction instruction = decode(chip, lanes, code_.subspan(index));
  instruction.address = address;
  check_registers(instruction);
  const Instruction& kept = instructions_.emplace_back(std::move(instruction));
  decoded_[index].store(&kept, std::memory_order_release);
  return kept;
}

const Instruction& Kernel::move_to_banks(const Instruction& plain, u8 banks) const {
  const std::lock_guard lock(mutex_);
  const auto [made, is_new] = in_banks_.try_emplace({plain.address, banks}, plain);
  if (is_new) select_banks(made->second, banks), check_registers(made->second);
  banked_[(plain.address - code_begin_) / 4].store(&made->second, std::memory_order_release);
  return made->second;
}

void Kernel::check_registers(Instruction& instruction) const {
  for_each_operand(instruction, [&](const Operand& operand) {
    const bool ordinary = operand.reg < kAccumulators || chip.features.register_banks;
    const u32 given = ordinary ? vector_registers : accumulators;
    const u32 end = operand.reg - (ordinary ? 0 : kAccumulators) + operand.count;
    if (operand.kind == Operand::Vector && end > given) {
      refuse(instruction, text("`", instruction.name, "` uses ", ordinary ? "v" : "a", end - 1,
                               ", but the kernel's descriptor asks for only ", given, " such registers"));
    }
  });
}

CodeObject::CodeObject(std::vector<u8> contents, const Chip& target, std::string_view target_id)
    : chip(target), file(std::move(contents)), elf(file) {
  check_target(elf.flags, chip, target_id);
  memory = allocate(elf.extent);
  std::memset(memory.get(), 0, elf.extent);
  for (const Elf::Segment& segment : elf.segments) std::ranges::copy(segment.contents, memory.get() + segment.address);
  for (const auto& [address, goal] : elf.relocations) store<u64>(memory.get() + address, base() + goal);
  const Packed metadata = Packed::parse(elf.metadata);
  for (const Packed& kernel : metadata["amdhsa.kernels"].items) kernels.emplace_back(*this, kernel);
}

std::vector<Region> CodeObject::regions() const {
  std::vector<Region> all;
  for (const Elf::Segment& segment : elf.segments) {
    all.push_back({base() + segment.address, base() + segment.address + segment.size, segment.writable, "", memory});
  }
  return all;
}

}  // namespace emu
