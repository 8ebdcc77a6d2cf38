// A code object with the host program that launches its kernels.
#pragma once

#include <atomic>
#include <span>

#include "driver.h"
#include "flydsl_runtime.h"
#include "interpreter.h"

namespace flydsl {

class Executable {
 public:
  Executable(std::string arch, std::string_view code_object, std::span<const flydsl_kernel> kernels,
             std::string_view host_program);

  const Program& program() const { return program_; }

  void load(Device& device);
  void visit_module(Device& device, void (*visit)(void* module, void* context), void* context);
  int occupancy(Device& device, std::span<const uint64_t> slots);
  void run(Device& device, std::span<const uint64_t> slots);
  void emulate(Device& device, std::span<const uint64_t> slots, std::span<const flydsl_host_range> ranges);

 private:
  struct KernelLimits {
    uint32_t static_lds_bytes;
    uint32_t max_threads;
    std::array<int64_t, 3> required_block;
  };

  struct Loaded {
    const Device* device;
    std::shared_ptr<const Module> module;
    std::vector<void*> functions;  // one for each launch site
    std::unique_ptr<const Loaded> next;
  };

  void check_architecture(const Device& device) const;
  void check_limits(const Device& device, const Launch& launch) const;
  const Loaded& loaded_on(Device& device);
  void submit(Device& device, Plan& plan);

  const std::string arch_;
  const std::string image_;
  const Program program_;
  std::vector<KernelLimits> limits_;  // one for each launch site

  // A list that only grows at its head, so that a launch reads it with no lock.
  std::mutex loading_mutex_;
  std::unique_ptr<const Loaded> loaded_;
  std::atomic<const Loaded*> published_{nullptr};
};

}  // namespace flydsl
