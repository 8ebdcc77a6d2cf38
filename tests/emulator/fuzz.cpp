// Feeds damaged code objects to the loader, and random instructions to the decoder and to a wave. Each must run or
// throw. tasks/isa_fuzz.py builds this with the address and undefined-behaviour sanitizers.
#include <cstdio>
#include <fstream>
#include <iterator>
#include <random>

#include "exec/launch.h"
#include "isa/decode.h"
#include "isa/opcodes.h"

using namespace emu;

namespace {

std::mt19937_64 random_bits;

u64 below(u64 limit) { return random_bits() % limit; }

// Most fields are small or zero in real code, and an instruction with every modifier set would only be refused.
std::array<u32, 4> random_instruction(const Chip& chip) {
  const std::vector<Encoding>& all = encodings(chip);
  const u64 sparseness = below(4);
  std::array<u32, 4> words;
  for (u32& word : words) {
    word = u32(random_bits());
    for (u64 i = 0; i < sparseness; ++i) word &= u32(random_bits()) | 0x04020100;
  }
  while (true) {
    const Encoding& encoding = all[below(all.size())];
    const u32 opcode = u32(below(encoding.opcodes.size())), place = u32(low_bits(encoding.opcode_bits));
    if (encoding.opcodes[opcode].name.empty()) continue;
    words[0] &= ~(encoding.mask | place << encoding.opcode_shift);
    words[0] |= encoding.match | opcode << encoding.opcode_shift;
    return words;
  }
}

void damage(std::vector<u8>& file) {
  if (below(8) == 0) return file = std::vector(file.begin(), file.begin() + below(file.size())), void();
  for (u64 count = 1 + below(4); count > 0; --count) {
    const u64 near = below(std::min<u64>(file.size(), 2048));
    const u64 at = std::array{near, file.size() - 1 - near, below(file.size())}[below(3)];
    file[at] = below(2) ? u8(random_bits()) : u8(file[at] ^ 1 << below(8));
  }
}

// Puts instructions that the decoder accepts where the kernel starts.
void scramble(const CodeObject& code) {
  const Kernel& kernel = code.kernels.front();
  u8* at = code.memory.get() + kernel.entry;
  for (u32 count = 0; count < 8;) {
    const auto words = random_instruction(code.chip);
    const Instruction instruction = decode(code.chip, kernel.lanes, words);
    describe(instruction);
    if (!instruction.refusal.empty()) continue;
    std::memcpy(at, words.data(), 4 * instruction.words);
    at += 4 * instruction.words, ++count;
  }
}

void run(const CodeObject& code) {
  constexpr size_t kBytes = 1 << 16;
  const std::shared_ptr<u8> memory = allocate(kBytes);
  std::memset(memory.get(), 1, kBytes);
  const u64 address = address_of(memory.get());
  for (const Kernel& kernel : code.kernels) {
    Launch launch{&kernel, {1, 1, 1}, {128, 1, 1}, 0, std::vector<u8>(kernel.argument_bytes)};
    for (size_t at = 0; at + 8 <= launch.arguments.size(); at += 8) store(&launch.arguments[at], address);
    std::vector<Region> regions = code.regions();
    regions.push_back({address, address + kBytes, true, "memory", memory});
    run_kernel(launch, regions, {below(2) == 0, below(2) == 0});
  }
}

}  // namespace

// The arguments are a seed, a number of rounds, and pairs of an architecture and a code object.
int main(int count, char** arguments) {
  random_bits.seed(std::stoull(arguments[1]));
  u64 refused = 0, stopped = 0, ended = 0;
  for (int i = 3; i + 1 < count; i += 2) {
    const Chip& chip = find_chip(arguments[i]);
    std::ifstream stream(arguments[i + 1], std::ios::binary);
    const std::vector<u8> original{std::istreambuf_iterator<char>(stream), {}};
    for (u64 round = std::stoull(arguments[2]); round > 0; --round) {
      std::vector<u8> file = original;
      if (round % 2 == 0) damage(file);
      try {
        const CodeObject code(std::move(file), chip, chip.arch);
        if (round % 2 != 0) scramble(code);
        run(code);
        ++ended;
      } catch (const KernelError&) {
        ++stopped;
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  std::puts(text(refused, " were refused, ", stopped, " were stopped while running, and ", ended, " ran to their end.")
                .c_str());
}
