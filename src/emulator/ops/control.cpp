// Branches, barriers, waits, messages and the hardware registers.
#include <chrono>

#include "checks/sanitizer.h"
#include "exec/hostcall.h"
#include "ops/table.h"

namespace emu {
namespace {

using enum Type;

Meaning& define(Table& table, std::string_view names, Handler run) { return table.add(names, run, Category::Control); }

template <typename Condition>
void define_branch(Table& table, std::string_view names, Condition) {
  define(table, names, [](Wave& wave, const Instruction& instruction) {
    if (Condition()(wave)) wave.pc += 4 * u32(instruction.immediate);
  });
}

u64 code_base(const Wave& wave) { return wave.group->dispatch.kernel.base; }

void run_jump(Wave& wave, const Instruction& instruction) {
  const u64 goal = wave.read(instruction.src[0]);
  if ((goal - code_base(wave)) >> 32 != 0) fail(Status::IllegalAddress, "a jump to ", Hex{goal}, ", outside the code");
  wave.write(instruction.dst, code_base(wave) + wave.pc);
  wave.pc = u32(goal - code_base(wave));
}

void define_flow(Table& t) {
  define_branch(t, "s_branch", [](const Wave&) { return true; });
  define_branch(t, "s_cbranch_scc0", [](const Wave& wave) { return !wave.scc; });
  define_branch(t, "s_cbranch_scc1", [](const Wave& wave) { return wave.scc; });
  define_branch(t, "s_cbranch_vccz", [](const Wave& wave) { return wave.vcc() == 0; });
  define_branch(t, "s_cbranch_vccnz", [](const Wave& wave) { return wave.vcc() != 0; });
  define_branch(t, "s_cbranch_execz", [](const Wave& wave) { return wave.exec() == 0; });
  define_branch(t, "s_cbranch_execnz", [](const Wave& wave) { return wave.exec() != 0; });
  // No debugger is attached.
  define_branch(t, "s_cbranch_cdbgsys s_cbranch_cdbguser s_cbranch_cdbgsys_or_user s_cbranch_cdbgsys_and_user",
                [](const Wave&) { return false; });
  define(t, "s_getpc_b64 s_get_pc_i64", [](Wave& wave, const Instruction& i) {
    wave.write(i.dst, code_base(wave) + wave.pc);
  }).typed(U64);
  define(t, "s_setpc_b64 s_set_pc_i64", run_jump).typed(None, U64);
  define(t, "s_swappc_b64 s_swap_pc_i64", run_jump).typed(U64, U64);
  define(t, "s_add_pc_i64", [](Wave& wave, const Instruction& i) {
    wave.pc += u32(wave.read(i.src[0]));
  }).typed(None, I64);
  define(t, "s_call_b64 s_call_i64",
         [](Wave& wave, const Instruction& i) {
           wave.write(i.dst, code_base(wave) + wave.pc);
           wave.pc += 4 * u32(i.immediate);
         })
      .typed(U64)
      .with(kNoImmediate);
  define(t, "s_endpgm", [](Wave& wave, const Instruction&) { wave.state = Wave::Ended; });
  define(t, "s_sleep s_sleep_var s_monitor_sleep", [](Wave& wave, const Instruction&) { wave.state = Wave::Polling; });
  define(t, "s_trap", [](Wave& wave, const Instruction& i) {
    constexpr i64 kDebugTrap = 3;
    if (i.immediate == kDebugTrap) return;
    Hostcall* hostcall = wave.group->dispatch.hostcall;
    throw Fault(Status::LaunchFailure, "fault", u32(std::countr_zero(wave.exec())) % 64,
                "the kernel trapped, as it does after a failed assertion or in place of a division by a certain zero",
                Json().add("complaint", hostcall ? hostcall->complaint() : ""));
  });
  define(t, "s_code_end v_illegal",
         [](Wave&, const Instruction&) { fail(Status::LaunchFailure, "an illegal instruction"); });
}

void require_other_barriers(const Wave& wave) {
  if (!wave.chip->features.named_barriers)
    fail(Status::NotSupported, "named barriers are not emulated on ", wave.chip->arch);
}

// A constant is a barrier's number. M0 also holds a number of members.
i32 barrier_in(const Wave& wave, const Operand& operand) {
  return operand.kind == Operand::Constant ? i32(operand.value) : i32(sign_extend(wave.read(operand), 6));
}
u32 members_in_m0(const Wave& wave) { return field(wave.s[kM0], 16, 7); }

void run_signal(Wave& wave, const Instruction& instruction) {
  const Operand& operand = instruction.src[0];
  const i32 barrier = barrier_in(wave, operand);
  bool is_first;
  if (barrier == kWorkgroupBarrier) {
    is_first = wave.group->barrier_signals++ == 0;
    if (wave.group->sanitizer) wave.group->sanitizer->signal(wave, barrier);
  } else {
    require_other_barriers(wave);
    is_first =
        signal_barrier(wave, barrier, operand.kind == Operand::Constant || barrier < 0 ? 0 : members_in_m0(wave));
  }
  if (instruction.meaning->parameter) wave.scc = is_first;
}

// The workgroup's split barrier holds a wave where it waits, not where it signals.
void define_barriers(Table& t) {
  define(t, "s_barrier", [](Wave& wave, const Instruction&) { wave.state = Wave::AtBarrier; });
  define(t, "s_barrier_wait", [](Wave& wave, const Instruction& i) {
    if (i.immediate == kWorkgroupBarrier) return void(wave.state = Wave::AtBarrier);
    require_other_barriers(wave);
    wait_at_barrier(wave, i32(i.immediate));
  });
  define(t, "s_barrier_init", [](Wave& wave, const Instruction& i) {
    initialize_barrier(wave, barrier_in(wave, i.src[0]), members_in_m0(wave));
  }).typed(None, I32);
  define(t, "s_barrier_join", [](Wave& wave, const Instruction& i) {
    join_barrier(wave, barrier_in(wave, i.src[0]));
  }).typed(None, I32);
  define(t, "s_barrier_leave", [](Wave& wave, const Instruction&) { wave.scc = leave_barrier(wave); });
  define(t, "s_wakeup_barrier", [](Wave&, const Instruction&) {}).typed(None, I32);  // a sleep is never long here
  define(t, "s_barrier_signal", run_signal).typed(None, I32);
  t.derive("s_barrier_signal_isfirst", "s_barrier_signal").given(1);
}

// Every load has finished when the next instruction runs, so only observers care for the waits.
void wait(Wave& wave, Queue queue, u32 unfinished) {
  for (Observer* observer : wave.group->observers) observer->wait(wave, queue, unfinished);
}

void wait_for_lgkm(Wave& wave, u32 unfinished) {
  wait(wave, Queue::Lds, unfinished);
  wait(wave, Queue::ScalarMemory, unfinished);
}

void run_waitcnt(Wave& wave, const Instruction& instruction) {
  if (wave.group->observers.empty()) return;
  const u32 counts = u32(instruction.immediate), split_count = field(counts, 0, 4) | field(counts, 14, 2) << 4;
  const auto wait_for = [&](u32 memory, u32 lgkm) {
    wait(wave, Queue::VectorMemory, memory);
    wait_for_lgkm(wave, lgkm);
  };
  switch (wave.chip->features.wait_encoding) {
    case WaitEncoding::Gfx9:
      return wait_for(split_count, field(counts, 8, 4));
    case WaitEncoding::Gfx10:
      return wait_for(split_count, field(counts, 8, 6));
    case WaitEncoding::Gfx11:
      return wait_for(field(counts, 10, 6), field(counts, 4, 6));
  }
}

void mark(Wave& wave, i64 level) {
  if (wave.group->sanitizer) wave.group->sanitizer->mark(wave, Mark(level));
}

void define_waits(Table& t) {
  static constexpr auto count = [](const Instruction& i, u32 first = 0) { return field(u64(i.immediate), first, 6); };
  define(t, "s_waitcnt", run_waitcnt);
  define(t, "s_waitcnt_vmcnt s_wait_loadcnt", [](Wave& wave, const Instruction& i) {
    wait(wave, Queue::VectorMemory, count(i));
  }).with(kNoImmediate);
  define(t, "s_waitcnt_lgkmcnt", [](Wave& wave, const Instruction& i) {
    wait_for_lgkm(wave, count(i));
  }).with(kNoImmediate);
  define(t, "s_wait_dscnt s_wait_storecnt_dscnt",
         [](Wave& wave, const Instruction& i) { wait(wave, Queue::Lds, count(i)); });
  define(t, "s_wait_kmcnt", [](Wave& wave, const Instruction& i) { wait(wave, Queue::ScalarMemory, count(i)); });
  define(t, "s_wait_loadcnt_dscnt", [](Wave& wave, const Instruction& i) {
    wait(wave, Queue::VectorMemory, count(i, 8));
    wait(wave, Queue::Lds, count(i));
  });
  define(t, "s_wait_asynccnt", [](Wave& wave, const Instruction& i) { wait(wave, Queue::Async, count(i)); });
  define(t, "s_wait_tensorcnt", [](Wave& wave, const Instruction& i) { wait(wave, Queue::Tensor, count(i)); });
  t.without_effect("s_wait_xcnt s_setprio_inc_wg", Category::Control);
  define(t, "s_wait_idle", [](Wave& wave, const Instruction&) {
    for (const Queue queue : {Queue::VectorMemory, Queue::Async, Queue::Tensor}) wait(wave, queue, 0);
    wait_for_lgkm(wave, 0);
  });
  define(t, "s_incperflevel", [](Wave& wave, const Instruction& i) { mark(wave, i.immediate); });
  define(t, "s_decperflevel", [](Wave& wave, const Instruction&) { mark(wave, 0); });
  t.without_effect(
      "s_waitcnt_vscnt s_waitcnt_expcnt s_waitcnt_depctr s_wait_storecnt s_wait_samplecnt s_wait_bvhcnt s_wait_expcnt "
      "s_wait_alu s_wait_event s_delay_alu s_nop s_clause s_setprio s_wakeup s_version s_icache_inv s_inst_prefetch "
      "s_set_inst_prefetch_distance s_ttracedata s_ttracedata_imm",
      Category::Control);
}

// The counters tick with the host's clock, at 100 MHz.
u64 clock_ticks() {
  return u64(std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count()) / 10;
}

void run_message(Wave& wave, const Instruction& instruction) {
  constexpr i64 kInterrupt = 1, kFreeRegisters = 3;
  Hostcall* hostcall = wave.group->dispatch.hostcall;
  if (instruction.immediate == kInterrupt && hostcall != nullptr) return hostcall->serve();
  if (instruction.immediate == kInterrupt && wave.group->dispatch.interrupt) return wave.group->dispatch.interrupt();
  if (instruction.immediate == kFreeRegisters && wave.chip->features.frees_registers) return;
  fail(Status::NotSupported, "message ", instruction.immediate, " is not emulated");
}

void run_question(Wave& wave, const Instruction& instruction) {
  constexpr u64 kRealTime = 3;  // message 131, which decodes as this constant
  if (wave.read(instruction.src[0]) != kRealTime)
    fail(Status::NotSupported, "only the message for the time is emulated");
  wave.write(instruction.dst, clock_ticks());
}

struct HardwareField {
  explicit HardwareField(const Instruction& i)
      : id(field(u64(i.immediate), 0, 6)),
        first(field(u64(i.immediate), 6, 5)),
        count(field(u64(i.immediate), 11, 5) + 1) {}
  u32 id, first, count;
};
constexpr u32 kModeRegister = 1, kClusterRegister = 28;
constexpr u32 kBanksInMode = 12;  // there the destination's bank comes first

// The numbers of the other registers that are emulated. No field of six bits holds `kAbsent`.
struct RegisterNumbers {
  static constexpr u32 kAbsent = 64;
  u32 place;  // HW_ID
  u32 die = kAbsent, cycles = kAbsent, cycles_high = kAbsent;
  u32 flat_scratch = kAbsent;  // the first of two
  u32 scheduling = kAbsent;
};

RegisterNumbers register_numbers(const Wave& wave) {
  switch (wave.chip->features.hardware_registers) {
    case HardwareRegisters::Gfx9:
      return {.place = 4};
    case HardwareRegisters::Gfx940:
      return {.place = 4, .die = 20};
    case HardwareRegisters::Gfx10:
      return {.place = 23, .flat_scratch = 20};
    case HardwareRegisters::Gfx1030:
      return {.place = 23, .cycles = 29, .flat_scratch = 20};
    case HardwareRegisters::Gfx11:
      return {.place = 23, .cycles = 29};
    case HardwareRegisters::Gfx12:
      return {.place = 23, .cycles = 29, .cycles_high = 30, .scheduling = 26};
  }
  return {};
}

u32 hardware_register(const Wave& wave, u32 id) {
  const RegisterNumbers numbers = register_numbers(wave);
  if (id == kModeRegister) return wave.mode | u32{std::rotl(wave.banks, 2)} << kBanksInMode;
  if (id == kClusterRegister && wave.chip->features.clusters) {
    return wave.group->cluster ? 1 << 6 | wave.group->rank << 21 : 0;  // the cluster's slot, from 1, and the rank
  }
  if (id == numbers.place) return wave.index % 16;  // all waves are on one unit
  if (id == numbers.die) return 0;
  if (id == numbers.cycles) return u32(clock_ticks());
  if (id == numbers.cycles_high) return u32(clock_ticks() >> 32);
  fail(Status::NotSupported, "reading hardware register ", id, " is not emulated");
}

void set_mode(Wave& wave, u32 first, u32 count, u64 value) {
  const u32 mask = u32(low_bits(count) << first);
  wave.mode = (wave.mode & ~mask) | (u32(value << first) & mask);
}

// A literal sets the banks whichever field it is meant for, and LLVM makes use of that.
void set_mode_and_banks(Wave& wave, const HardwareField& where, const Operand& source) {
  wave.mode = hardware_register(wave, kModeRegister);
  set_mode(wave, where.first, where.count, wave.read(source));
  const u64 chosen = source.kind == Operand::Constant ? source.value : wave.mode;
  wave.banks = std::rotr(u8(chosen >> kBanksInMode), 2);
  set_mode(wave, kBanksInMode, 8, 0);
}

void run_set_register(Wave& wave, const Instruction& instruction) {
  const HardwareField where(instruction);
  if (where.id == kModeRegister && wave.chip->features.register_banks) {
    return set_mode_and_banks(wave, where, instruction.src[0]);
  }
  if (where.id == kModeRegister) return set_mode(wave, where.first, where.count, wave.read(instruction.src[0]));
  const RegisterNumbers numbers = register_numbers(wave);
  if (where.id != numbers.flat_scratch && where.id != numbers.flat_scratch + 1 && where.id != numbers.scheduling)
    fail(Status::NotSupported, "writing hardware register ", where.id, " is not emulated");
}

void set_index(Wave& wave, u64 index) { wave.s[kM0] = (wave.s[kM0] & ~0xffu) | field(index, 0, 8); }
void set_indexed_operands(Wave& wave, i64 operands) {
  wave.indexed_operands = operands & 15;
  wave.s[kM0] = (wave.s[kM0] & ~0xf000u) | u32{wave.indexed_operands} << 12;
}

void define_state(Table& t) {
  define(t, "s_sendmsg", run_message);
  define(t, "s_sendmsg_rtn_b32", run_question).typed(U32, U32);
  define(t, "s_sendmsg_rtn_b64", run_question).typed(U64, U32);
  define(t, "s_memtime s_memrealtime", [](Wave& wave, const Instruction& i) { wave.write(i.dst, clock_ticks()); })
      .typed(U64)
      .in(Category::ScalarMemory);
  define(t, "s_get_shader_cycles_u64", [](Wave& wave, const Instruction& i) {
    wave.write(i.dst, clock_ticks());
  }).typed(U64);
  define(t, "s_set_vgpr_msb", [](Wave& wave, const Instruction& i) { wave.banks = u8(i.immediate); });
  define(t, "s_getreg_b32",
         [](Wave& wave, const Instruction& i) {
           const HardwareField where(i);
           wave.write(i.dst, field(hardware_register(wave, where.id), where.first, where.count));
         })
      .typed(U32)
      .with(kNoImmediate);
  define(t, "s_setreg_b32", run_set_register).typed(None, U32).with(kNoImmediate);
  t.derive("s_setreg_imm32_b32", "s_setreg_b32").with(kLiteralAddend);
  define(t, "s_round_mode",
         [](Wave& wave, const Instruction& i) { set_mode(wave, Wave::kRoundSingle, 4, u64(i.immediate)); });
  define(t, "s_denorm_mode",
         [](Wave& wave, const Instruction& i) { set_mode(wave, Wave::kDenormalSingle, 4, u64(i.immediate)); });
  define(t, "s_set_gpr_idx_on",
         [](Wave& wave, const Instruction& i) {
           set_index(wave, wave.read(i.src[0]));
           set_indexed_operands(wave, i.immediate);
         })
      .typed(None, U32)
      .with(kNoImmediate);
  define(t, "s_set_gpr_idx_idx", [](Wave& wave, const Instruction& i) {
    set_index(wave, wave.read(i.src[0]));
  }).typed(None, U32);
  define(t, "s_set_gpr_idx_mode", [](Wave& wave, const Instruction& i) {
    if (wave.indexed_operands != 0) set_indexed_operands(wave, i.immediate);
  });
  define(t, "s_set_gpr_idx_off", [](Wave& wave, const Instruction&) { wave.indexed_operands = 0; });
}

}  // namespace

void define_control(Table& table) {
  define_flow(table);
  define_barriers(table);
  define_waits(table);
  define_state(table);
}

}  // namespace emu
