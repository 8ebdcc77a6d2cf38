// A ring of packets, and the thread that works through it while the host goes on.
#pragma once

#include <linux/kfd_ioctl.h>

#include <atomic>
#include <functional>
#include <memory>

#include "machine.h"

namespace driver {

int create_queue(kfd_ioctl_create_queue_args& request);
int destroy_queue(kfd_ioctl_destroy_queue_args& request);

// At 100 MHz, like the counters that a kernel reads.
u64 gpu_ticks();

// Memory that the host reads or writes at the same time.
template <typename T>
std::atomic_ref<T> shared(u64 address) {
  return std::atomic_ref(*reinterpret_cast<T*>(address));
}

class Queue {
 public:
  explicit Queue(const kfd_ioctl_create_queue_args& request) : gpu_(machine().gpu(request.gpu_id)), ring_(request) {}
  virtual ~Queue() = default;

  void serve();
  void stop() { stopped_ = true; }

 protected:
  // Carries out the packet at a value of the read pointer, and moves that pointer on.
  virtual void execute(u64 position) = 0;
  // Doorbells are plain memory here, so all waiting is polling. Leaves `execute` if the queue is stopped.
  void wait_until(const std::function<bool()>& condition) const;

  const Gpu& gpu_;
  const kfd_ioctl_create_queue_args ring_;

 private:
  std::atomic<bool> stopped_ = false;
};

std::unique_ptr<Queue> compute_queue(const kfd_ioctl_create_queue_args& request);
std::unique_ptr<Queue> copy_queue(const kfd_ioctl_create_queue_args& request);

}  // namespace driver
