// Workgroups start in order. A thread runs one, or one cluster, at a time,
// and takes on more only when its own seem to be waiting.
#include "exec/scheduler.h"

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <thread>

#include "checks/history.h"
#include "checks/profile.h"
#include "exec/launch.h"
#include "host.h"

namespace emu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr u32 kSlice = 4096;     // instructions, before the next wave has its turn
constexpr u32 kPatience = 4096;  // rounds of slices, before a busy workgroup is suspected of waiting
constexpr u32 kMaxResidentGroups = 2048;
constexpr std::chrono::microseconds kWorthThreads{500};

double number_setting(const char* name, double otherwise) {
  const std::string value = setting(name);
  if (value.empty()) return otherwise;
  char* end = nullptr;
  const double number = std::strtod(value.c_str(), &end);
  if (*end != '\0' || !(number > 0)) fail(Status::InvalidValue, name, " must be a positive number, not `", value, "`");
  return number;
}

// The caller may have changed the rounding or have denormals flushed, as some libraries do for a whole process.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultArithmetic() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

bool writes_lds(const Instruction& instruction) {
  const MemoryAccess& access = instruction.meaning->access;
  if (access.is_copy()) return access.kind == MemoryAccess::Load;
  return instruction.format == Format::Ds && access.kind >= MemoryAccess::Store;
}

bool is_stray_access(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    return error.status == Status::IllegalAddress;
  }
}

class Scheduler {
 public:
  Scheduler(const Dispatch& dispatch, Counts* counts)
      : dispatch_(dispatch), counts_(counts), total_(dispatch.groups() / dispatch.cluster_size()) {}

  void run() {
    work(true);
    for (std::thread& thread : threads_) thread.join();
    // A wrong index may be the cause of whatever came after it. Only an access that left its memory says more.
    const std::exception_ptr wrong_index = dispatch_.history ? dispatch_.history->postponed() : nullptr;
    if (wrong_index && !(failure_ && is_stray_access(failure_))) std::rethrow_exception(wrong_index);
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  enum class Progress { Busy, Waiting, Blocked, Done };

  template <bool kWatched, bool kUntilLdsWrite = false>
  void run_slice(Wave& wave) {
    const Kernel& kernel = dispatch_.kernel;
    const Instruction* instruction = nullptr;
    try {
      check_clock();
      for (u32 left = kSlice; left > 0 && wave.state == Wave::Running; --left) {
        instruction = &kernel.instruction_at(wave.pc);
        if (wave.banks != 0) instruction = &kernel.in_banks(*instruction, wave.banks);
        if (kUntilLdsWrite && writes_lds(*instruction)) return;
        wave.pc += 4u * instruction->words;
        if constexpr (kWatched) {
          for (Observer* observer : wave.group->observers) observer->issue(wave, *instruction);
        }
        instruction->run(wave, *instruction);
      }
    } catch (const Error& error) {
      throw locate(error, wave, instruction);
    }
  }

  void check_clock() const {
    if (watch_.interrupted()) fail(Status::LaunchTimeOut, "the kernel was interrupted");
    if (timeout_ > 0 && std::chrono::duration<double>(Clock::now() - started_).count() > timeout_) {
      fail(Status::LaunchTimeOut, "the kernel ran for longer than FLYDSL_EMULATOR_TIMEOUT allows");
    }
  }

  // Gives each wave a slice, and opens the barrier once all that are left have reached it.
  Progress run_round(Group& group) {
    std::array<u32, Wave::Ended + 1> in_state{};
    for (Wave& wave : group.waves) {
      if (wave.state == Wave::Polling) wave.state = Wave::Running;
      if (wave.state == Wave::Running) group.observers.empty() ? run_slice<false>(wave) : run_slice<true>(wave);
      ++in_state[wave.state];
    }
    if (in_state[Wave::Running] != 0) return Progress::Busy;
    if (in_state[Wave::Polling] != 0) return Progress::Waiting;
    if (in_state[Wave::Blocked] != 0) return Progress::Blocked;
    if (in_state[Wave::AtBarrier] == 0) return leave_cluster(group), Progress::Done;
    for (Observer* observer : group.observers) {
      const Wave& waiting = *std::ranges::find(group.waves, Wave::AtBarrier, &Wave::state);
      try {
        observer->open_barrier();
      } catch (const Error& error) {
        throw locate(error, waiting, &dispatch_.kernel.instruction_at(waiting.pc - 4));
      }
    }
    group.barrier_signals = 0;
    for (Wave& wave : group.waves) {
      if (wave.state == Wave::AtBarrier) wave.state = Wave::Running;
    }
    run_reads_first(group);
    return Progress::Busy;
  }

  // The policy "reads first": after a barrier, each wave in turn runs up to its first write to LDS, before any goes on.
  // On a GPU, waves leave a barrier together. Existing kernels count on that: they read LDS right after one, and
  // write the same place a little later. That is a race, which the sanitizer reports.
  void run_reads_first(Group& group) {
    for (Wave& wave : group.waves) {
      group.observers.empty() ? run_slice<false, true>(wave) : run_slice<true, true>(wave);
    }
  }

  Progress run_round(Cluster& cluster) {
    Progress progress = Progress::Done;
    for (const std::unique_ptr<Group>& group : cluster.groups) progress = std::min(progress, run_round(*group));
    if (progress != Progress::Blocked) return progress;
    // A signal may have freed a wave after its turn.
    const Wave* blocked = nullptr;
    for (const std::unique_ptr<Group>& group : cluster.groups) {
      for (const Wave& wave : group->waves) {
        if (wave.state == Wave::Running) return Progress::Busy;
        if (wave.state == Wave::Blocked && blocked == nullptr) blocked = &wave;
      }
    }
    const i32 barrier = blocked->barriers.awaited;
    const Fault fault(Status::LaunchFailure, "barrier", 0,
                      text("no wave that could signal ",
                           barrier == kClusterBarrier ? "the cluster's barrier" : text("barrier ", barrier),
                           " is running, so this wait would never end"));
    throw locate(fault, *blocked, &dispatch_.kernel.instruction_at(blocked->pc - 4));
  }

  std::unique_ptr<Cluster> make_cluster(Counts* counts) const {
    auto cluster = std::make_unique<Cluster>();
    for (u32 rank = 0; rank < dispatch_.cluster_size(); ++rank) {
      cluster->groups.push_back(std::make_unique<Group>(dispatch_, counts));
      if (dispatch_.cluster_size() > 1) cluster->groups.back()->cluster = cluster.get();
    }
    return cluster;
  }

  bool start_next(Cluster& cluster) {
    const u64 number = next_++;
    if (number >= total_) return false;
    const u32 size = dispatch_.cluster_size();
    cluster.barrier = {.members = size};
    for (u32 rank = 0; rank < size; ++rank) cluster.groups[rank]->start(number * size + rank);
    return true;
  }

  void run_groups(bool may_spread, Counts* counts) {
    const u32 most_resident = kMaxResidentGroups / dispatch_.cluster_size();
    std::vector<std::unique_ptr<Cluster>> resident;
    for (u32 rounds = 0, wanted = 1; !stopped_; ++rounds) {
      for (; wanted > 0 && next_ < total_ && (resident.empty() || resident_ < most_resident); --wanted) {
        std::unique_ptr<Cluster> cluster = make_cluster(counts);
        if (!start_next(*cluster)) break;
        resident.push_back(std::move(cluster));
        ++resident_;
      }
      if (resident.empty()) return;
      bool all_wait = true;
      for (std::unique_ptr<Cluster>& cluster : resident) {
        const Progress progress = run_round(*cluster);
        all_wait &= progress == Progress::Waiting;
        if (progress != Progress::Done) continue;
        rounds = 0;
        if (resident.size() > 1 || !start_next(*cluster)) cluster.reset(), --resident_;
      }
      std::erase(resident, nullptr);
      wanted = all_wait ? u32(resident.size() / 4 + 1) : resident.empty() || rounds % kPatience == kPatience - 1;
      if (all_wait && next_ >= total_) std::this_thread::yield();
      if (may_spread && next_ < total_ && Clock::now() - started_ > kWorthThreads) may_spread = false, spread();
    }
  }

  void spread() {
    const double allowed = number_setting("FLYDSL_EMULATOR_THREADS", std::thread::hardware_concurrency());
    const u64 count = std::min(u64(std::min(allowed, 1024.0)), total_ - next_ + 1);
    try {
      for (u64 i = 1; i < count; ++i) threads_.emplace_back([this] { work(false); });
    } catch (const std::system_error&) {  // the threads that did start will do
    }
  }

  void work(bool may_spread) {
    const DefaultArithmetic arithmetic;
    Counts counts;
    std::exception_ptr failure;
    try {
      run_groups(may_spread, counts_ ? &counts : nullptr);
    } catch (...) {
      failure = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    if (counts_) *counts_ += counts;
    if (failure && !stopped_.exchange(true)) failure_ = failure;
  }

  const Dispatch& dispatch_;
  Counts* const counts_;
  const u64 total_;
  const Clock::time_point started_ = Clock::now();
  const double timeout_ = number_setting("FLYDSL_EMULATOR_TIMEOUT", 0);
  const InterruptWatch watch_;
  std::atomic<u64> next_ = 0;
  std::atomic<u32> resident_ = 0;
  std::atomic<bool> stopped_ = false;
  std::vector<std::thread> threads_;
  std::mutex mutex_;
  std::exception_ptr failure_;
};

}  // namespace

KernelError locate(const Error& error, const Wave& wave, const Instruction* instruction) {
  const Dispatch& dispatch = wave.group->dispatch;
  const Fault* fault = dynamic_cast<const Fault*>(&error);
  const u32 lane = fault ? fault->lane : u32(std::countr_zero(wave.exec())) % 64;
  const Triple thread = dispatch.thread_at(wave.index * wave.lanes + lane);
  const u32 address = instruction ? instruction->address : wave.pc;
  const std::string_view name = instruction ? instruction->name : "";
  Json finding = fault ? fault->details : Json();
  finding.add("kind", fault ? fault->kind : error.status == Status::LaunchTimeOut ? "stopped" : "fault");
  finding.add("problem", error.message).add("kernel", dispatch.kernel.name).add("instruction", name);
  finding.add("block", wave.group->id).add("thread", thread).add("code_address", address);
  return {error.status,
          text(error.message, " (kernel `", dispatch.kernel.name, "`, block ", wave.group->id, ", thread ", thread,
               ", ", name, name.empty() ? "" : " ", "at ", Hex{address}, ")"),
          finding.finish()};
}

void run_grid(const Dispatch& dispatch, Counts* counts) { Scheduler(dispatch, counts).run(); }

}  // namespace emu
