#include "queue.h"

#include <cerrno>
#include <cstdio>
#include <map>
#include <mutex>
#include <thread>

#include "events.h"

namespace driver {
namespace {

using namespace std::chrono_literals;

struct Stopped {};

struct Running {
  std::unique_ptr<Queue> queue;
  std::thread thread;
};

struct Queues {
  std::mutex mutex;
  std::map<u32, Running> by_id;
};

}  // namespace

u64 gpu_ticks() { return u64(std::chrono::steady_clock::now().time_since_epoch() / 10ns); }

void Queue::wait_until(const std::function<bool()>& condition) const {
  for (auto pause = 20us; !condition(); pause = std::min(pause + pause / 4, 2000us)) {
    if (stopped_) throw Stopped();
    std::this_thread::sleep_for(pause);
  }
}

// As on a GPU, a queue goes no further after a fault.
void Queue::serve() {
  const auto read = shared<u64>(ring_.read_pointer_address), written = shared<u64>(ring_.write_pointer_address);
  try {
    while (!stopped_) {
      wait_until([&] { return read < written; });
      execute(read);
    }
  } catch (const Stopped&) {
  } catch (const Error& error) {
    if (error.status != Status::IllegalAddress) give_up(error.message);
    std::fprintf(stderr, "The stand-in driver reports a fault: %s\n", error.what());
    report_memory_fault(gpu_);
  }
}

int create_queue(kfd_ioctl_create_queue_args& request) {
  const bool computes = request.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL;
  if (!computes && request.queue_type != KFD_IOC_QUEUE_TYPE_SDMA) {
    give_up(text("it has no queues of type ", request.queue_type));
  }
  Queues& all = lasting<Queues>();
  const std::lock_guard lock(all.mutex);
  for (request.queue_id = 0; all.by_id.contains(request.queue_id);) ++request.queue_id;
  request.doorbell_offset = 8 * request.queue_id;
  Running& running = all.by_id[request.queue_id];
  running.queue = computes ? compute_queue(request) : copy_queue(request);
  running.thread = std::thread(&Queue::serve, running.queue.get());
  return 0;
}

int destroy_queue(kfd_ioctl_destroy_queue_args& request) {
  Queues& all = lasting<Queues>();
  const std::lock_guard lock(all.mutex);
  const auto removed = all.by_id.extract(request.queue_id);
  if (!removed) return EINVAL;
  removed.mapped().queue->stop();
  removed.mapped().thread.join();
  return 0;
}

}  // namespace driver
