#include "events.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <map>
#include <span>
#include <utility>

#include "mappings.h"

namespace driver {
namespace {

constexpr u64 kEmptyMailbox = ~u64{0};
constexpr u32 kForever = ~0u;

struct Event {
  u32 type;
  bool resets_itself;
  bool is_set = false, is_destroyed = false;
  u64 age = 1;  // grows each time that it is set
  u32 waiters = 0;
  kfd_hsa_memory_exception_data fault{};
};

struct Events {
  std::mutex mutex;
  std::condition_variable changed;
  // A signal's id is the number of its mailbox. The other kinds have higher ones.
  std::map<u32, std::shared_ptr<Event>> by_id;
  u64* mailboxes = nullptr;

  void set(Event& event) {
    event.is_set = !event.resets_itself || event.waiters == 0;
    ++event.age;
    changed.notify_all();
  }
};

// One event of one call that waits.
class Wait {
 public:
  // Since version 1.14, the data of a signal begin with the age that the caller last saw, or with 0.
  Wait(std::shared_ptr<Event> event, kfd_event_data& data) : event_(std::move(event)), data_(data) {
    const u64 seen = event_->type == KFD_IOC_EVENT_SIGNAL ? load<u64>(&data) : 0;
    wants_age_ = seen != 0;
    age_ = event_->is_set ? 0 : wants_age_ ? seen : event_->age;
    if (event_->resets_itself) event_->is_set = false;
    ++event_->waiters;
  }

  bool has_fired() const { return event_->age != age_; }
  bool is_in_vain() const { return event_->is_destroyed; }

  void finish() {
    --event_->waiters;
    if (!has_fired()) return;
    if (wants_age_) store(&data_, event_->age);
    if (event_->type == KFD_IOC_EVENT_MEMORY) data_.memory_exception_data = event_->fault;
  }

 private:
  std::shared_ptr<Event> event_;
  kfd_event_data& data_;
  bool wants_age_;
  u64 age_;
};

}  // namespace

int create_event(kfd_ioctl_create_event_args& request) {
  Events& all = lasting<Events>();
  const std::lock_guard lock(all.mutex);
  if (request.event_page_offset != 0) {  // the first call passes the handle of the mailboxes' memory here
    all.mailboxes = reinterpret_cast<u64*>(allocation(request.event_page_offset).begin);
    std::fill_n(all.mailboxes, KFD_SIGNAL_EVENT_LIMIT, kEmptyMailbox);
  }
  const bool is_signal = request.event_type == KFD_IOC_EVENT_SIGNAL;
  u32 id = is_signal ? 1 : KFD_SIGNAL_EVENT_LIMIT;
  for (auto taken = all.by_id.lower_bound(id); taken != all.by_id.end() && taken->first == id; ++taken) ++id;
  if (is_signal && id >= KFD_SIGNAL_EVENT_LIMIT) return ENOSPC;
  all.by_id[id] = std::make_shared<Event>(request.event_type, request.auto_reset != 0);
  request.event_id = request.event_trigger_data = id;
  if (is_signal) request.event_slot_index = id, request.event_page_offset = 1 << 12;
  return 0;
}

int destroy_event(kfd_ioctl_destroy_event_args& request) {
  Events& all = lasting<Events>();
  const std::lock_guard lock(all.mutex);
  const auto removed = all.by_id.extract(request.event_id);
  if (!removed) return EINVAL;
  removed.mapped()->is_destroyed = true;
  all.changed.notify_all();
  return 0;
}

int set_event(kfd_ioctl_set_event_args& request) {
  Events& all = lasting<Events>();
  const std::lock_guard lock(all.mutex);
  if (!all.by_id.contains(request.event_id)) return EINVAL;
  all.set(*all.by_id[request.event_id]);
  return 0;
}

int wait_for_events(kfd_ioctl_wait_events_args& request) {
  Events& all = lasting<Events>();
  std::unique_lock lock(all.mutex);
  const std::span wanted(reinterpret_cast<kfd_event_data*>(request.events_ptr), request.num_events);
  request.wait_result = KFD_IOC_WAIT_RESULT_FAIL;
  if (!std::ranges::all_of(wanted, [&](const auto& data) { return all.by_id.contains(data.event_id); })) return EINVAL;
  std::vector<Wait> waits;
  for (kfd_event_data& data : wanted) waits.emplace_back(all.by_id[data.event_id], data);

  const auto is_in_vain = [&] { return std::ranges::any_of(waits, &Wait::is_in_vain); };
  const auto is_over = [&] {
    const size_t fired = std::ranges::count_if(waits, &Wait::has_fired);
    return is_in_vain() || fired >= (request.wait_for_all ? waits.size() : 1);
  };
  if (request.timeout == kForever) {
    all.changed.wait(lock, is_over);
  } else {
    all.changed.wait_for(lock, std::chrono::milliseconds(request.timeout), is_over);
  }
  for (Wait& wait : waits) wait.finish();
  if (is_in_vain()) return EIO;
  request.wait_result = is_over() ? KFD_IOC_WAIT_RESULT_COMPLETE : KFD_IOC_WAIT_RESULT_TIMEOUT;
  return 0;
}

void interrupt() {
  Events& all = lasting<Events>();
  const std::lock_guard lock(all.mutex);
  for (const auto& [id, event] : all.by_id) {
    if (id >= KFD_SIGNAL_EVENT_LIMIT) break;
    if (std::atomic_ref(all.mailboxes[id]).exchange(kEmptyMailbox) != kEmptyMailbox) all.set(*event);
  }
}

void report_memory_fault(const Gpu& gpu) {
  Events& all = lasting<Events>();
  const std::lock_guard lock(all.mutex);
  for (const auto& [id, event] : all.by_id) {
    if (event->type != KFD_IOC_EVENT_MEMORY) continue;
    event->fault.failure.NotPresent = event->fault.failure.imprecise = 1;
    event->fault.gpu_id = gpu.id;
    all.set(*event);
  }
}

}  // namespace driver
