#include "executable.h"

#include <climits>
#include <cstring>
#include <utility>

#include "error.h"

namespace flydsl {
namespace {

constexpr const char* kAxes[] = {"x", "y", "z"};
constexpr int64_t kMaxThreadsPerAxis = 0xffffffff;

// HIP is given no length and trusts the ELF headers, so a cut image would make it read past the end.
void check_image(std::string_view image) {
  struct Table {
    size_t offset_at, entry_size_at, entry_size;  // in the file header, where the count follows the entry size
    size_t data_offset_at, data_size_at;          // in an entry
  };
  constexpr Table kSegments{0x20, 0x36, 56, 8, 32}, kSections{0x28, 0x3a, 64, 24, 32};
  constexpr uint64_t kSectionWithoutData = 8;

  const auto require = [&](uint64_t offset, uint64_t size) {
    if (offset > image.size() || size > image.size() - offset) {
      fail(FLYDSL_BAD_ARGUMENT, "the code object is damaged: its headers point beyond its ", image.size(), " bytes");
    }
  };
  const auto field = [&](uint64_t offset, size_t size) {
    require(offset, size);
    uint64_t value = 0;
    std::memcpy(&value, image.data() + offset, size);
    return value;
  };
  if (!image.starts_with("\177ELF\2\1")) fail(FLYDSL_BAD_ARGUMENT, "the code object is not a 64-bit ELF file");
  for (const Table* table : {&kSegments, &kSections}) {
    const uint64_t start = field(table->offset_at, 8), count = field(table->entry_size_at + 2, 2);
    const uint64_t stride = std::max<uint64_t>(field(table->entry_size_at, 2), table->entry_size);
    require(start, count * stride);
    for (uint64_t entry = start; entry < start + count * stride; entry += stride) {
      if (table == &kSections && field(entry + 4, 4) == kSectionWithoutData) continue;
      require(field(entry + table->data_offset_at, 8), field(entry + table->data_size_at, 8));
    }
  }
}

constexpr uint32_t kMaxClusterBlocks = 16;  // a mask has one bit for each

// The launch has been checked.
int queue(const hip::Api& api, void* function, const Launch& launch, void* stream, void** parameters) {
  const auto size = [](int64_t checked) { return static_cast<unsigned>(checked); };
  const auto &grid = launch.grid, &block = launch.block, &cluster = launch.cluster;
  if (cluster == kNoCluster) {
    return api.hipModuleLaunchKernel(function, size(grid[0]), size(grid[1]), size(grid[2]), size(block[0]),
                                     size(block[1]), size(block[2]), size(launch.shared_bytes), stream, parameters,
                                     nullptr);
  }
  const hip::ClusterAttribute attribute{.sizes = {size(cluster[0]), size(cluster[1]), size(cluster[2])}};
  const hip::LaunchConfig config{{size(grid[0]), size(grid[1]), size(grid[2])},
                                 {size(block[0]), size(block[1]), size(block[2])},
                                 size(launch.shared_bytes),
                                 stream,
                                 &attribute,
                                 1};
  return api.hipDrvLaunchKernelEx(&config, function, parameters, nullptr);
}

// HIP reads as many arguments, of such sizes, as the kernel declares, whatever the launcher passes.
const flydsl_kernel& kernel_for(const LaunchSite& site, std::span<const flydsl_kernel> kernels) {
  const auto kernel = std::ranges::find(kernels, site.kernel, &flydsl_kernel::name);
  if (kernel == kernels.end()) fail(FLYDSL_BAD_ARGUMENT, "the code object has no kernel `", site.kernel, "`");
  if (site.arguments.size() != kernel->argument_count) {
    fail(FLYDSL_BAD_ARGUMENT, "kernel `", site.kernel, "` takes ", kernel->argument_count,
         " arguments, but the host program passes ", site.arguments.size());
  }
  for (size_t i = 0; i < site.arguments.size(); ++i) {
    if (site.arguments[i].bytes() != kernel->argument_bytes[i]) {
      fail(FLYDSL_BAD_ARGUMENT, "argument ", i, " of kernel `", site.kernel, "` has ", kernel->argument_bytes[i],
           " bytes, but the host program passes ", site.arguments[i].bytes());
    }
  }
  return *kernel;
}

std::string triple(const std::array<int64_t, 3>& sizes) {
  return text("(", sizes[0], ", ", sizes[1], ", ", sizes[2], ")");
}

// The sizes were checked before, which leaves these causes.
std::string_view launch_advice(int code, const void* stream, std::string_view image) {
  if (code == hip::kErrorIllegalState && image.find("hidden_hostcall_buffer") != image.npos) {
    return ". A kernel that prints needs PCIe atomics, which HIP may have found missing on the way to this GPU. Take "
           "out `printf`, or put the card in a slot that is wired to the processor.";
  }
  return stream_advice(code, stream);
}

// Lets emulated kernels touch host memory for a scope.
class RegisteredRanges {
 public:
  RegisteredRanges(const Driver& driver, std::span<const flydsl_host_range> ranges) : driver_(driver), all_(ranges) {}
  RegisteredRanges(const RegisteredRanges&) = delete;
  RegisteredRanges& operator=(const RegisteredRanges&) = delete;

  ~RegisteredRanges() {
    while (count_ > 0) driver_.unshare(all_[--count_]);
  }

  // Apart from the constructor, so that a failure part of the way is undone too.
  void add_all() {
    for (; count_ < all_.size(); ++count_) driver_.share(all_[count_]);
  }

 private:
  const Driver& driver_;
  std::span<const flydsl_host_range> all_;
  size_t count_ = 0;
};

}  // namespace

Executable::Executable(std::string arch, std::string_view code_object, std::span<const flydsl_kernel> kernels,
                       std::string_view host_program)
    : arch_(std::move(arch)), image_(code_object), program_(Program::parse(host_program)) {
  for (const LaunchSite& site : program_.sites) {
    const flydsl_kernel& kernel = kernel_for(site, kernels);
    const uint32_t* block = kernel.required_block;
    limits_.push_back({kernel.static_lds_bytes, kernel.max_threads, {block[0], block[1], block[2]}});
  }
  if (!program_.sites.empty()) check_image(image_);
}

void Executable::check_architecture(const Device& device) const {
  if (device.arch != arch_) {
    fail(FLYDSL_BAD_LAUNCH, "this code was compiled for ", arch_, " and cannot run on ", device.title(),
         ". Compile it for ", device.arch,
         device.emulated ? ", or emulate its architecture." : ", or choose another GPU, as HIP_VISIBLE_DEVICES can.");
  }
}

void Executable::check_limits(const Device& device, const Launch& launch) const {
  const KernelLimits& kernel = limits_[launch.site];
  const auto refuse = [&](const auto&... parts) {
    fail(FLYDSL_BAD_LAUNCH, "cannot launch kernel `", program_.sites[launch.site].kernel, "` on ", device.title(), ": ",
         parts..., ". Nothing was launched.");
  };
  const auto check_axis = [&](const char* argument, size_t axis, int64_t value, uint32_t limit) {
    if (value < 1 || value > limit)
      refuse(argument, " ", kAxes[axis], " is ", value, ", but must be from 1 to ", limit);
  };
  for (size_t axis = 0; axis < 3; ++axis) {
    const int64_t grid = launch.grid[axis], block = launch.block[axis];
    check_axis("block", axis, block, device.max_threads);
    check_axis("grid", axis, grid, device.max_grid[axis]);
    if (grid > kMaxThreadsPerAxis / block) {
      refuse("grid ", kAxes[axis], " is ", grid, ", but with block ", kAxes[axis], " of ", block, " the limit is ",
             kMaxThreadsPerAxis / block, ", since an axis holds at most ", kMaxThreadsPerAxis, " threads");
    }
    if (kernel.required_block[axis] != 0 && block != kernel.required_block[axis]) {
      refuse("block ", kAxes[axis], " is ", block, ", but the kernel was compiled for a block of exactly ",
             triple(kernel.required_block));
    }
  }
  const int64_t threads = launch.block[0] * launch.block[1] * launch.block[2];
  if (threads > device.max_threads) {
    refuse("block ", triple(launch.block), " has ", threads, " threads, but the limit is ", device.max_threads);
  }
  if (threads > kernel.max_threads) {
    refuse("block ", triple(launch.block), " has ", threads, " threads, but the kernel was compiled for at most ",
           kernel.max_threads);
  }
  if (launch.cluster != kNoCluster) {
    for (size_t axis = 0; axis < 3; ++axis) {
      check_axis("cluster", axis, launch.cluster[axis], kMaxClusterBlocks);
      if (launch.grid[axis] % launch.cluster[axis] != 0) {
        refuse("grid ", triple(launch.grid), " is not a whole number of clusters of ", triple(launch.cluster));
      }
    }
    if (launch.cluster[0] * launch.cluster[1] * launch.cluster[2] > kMaxClusterBlocks) {
      refuse("cluster ", triple(launch.cluster), " has more than ", kMaxClusterBlocks, " blocks");
    }
    if (device.driver.api().hipDrvLaunchKernelEx == nullptr) {
      refuse(device.driver.path(), " cannot launch clusters. Update HIP");
    }
  }
  // HIP itself compares only the dynamic part with the limit.
  const int64_t free_lds = int64_t{device.max_lds_bytes} - kernel.static_lds_bytes;
  if (launch.shared_bytes < 0 || launch.shared_bytes > free_lds) {
    refuse("smem is ", launch.shared_bytes, " bytes, but must be from 0 to ", free_lds, " (the device has ",
           device.max_lds_bytes, " bytes of LDS and the kernel itself uses ", kernel.static_lds_bytes, ")");
  }
}

const Executable::Loaded& Executable::loaded_on(Device& device) {
  const auto find = [&] {
    const Loaded* entry = published_.load(std::memory_order_acquire);
    while (entry != nullptr && entry->device != &device) entry = entry->next.get();
    return entry;
  };
  if (const Loaded* found = find()) return *found;
  const std::lock_guard lock(loading_mutex_);
  if (const Loaded* found = find()) return *found;

  auto entry = std::make_unique<Loaded>();
  entry->device = &device;
  entry->module = device.load(image_);
  for (const LaunchSite& site : program_.sites) entry->functions.push_back(entry->module->function(site.kernel));
  entry->next = std::move(loaded_);
  loaded_ = std::move(entry);
  published_.store(loaded_.get(), std::memory_order_release);
  return *loaded_;
}

void Executable::submit(Device& device, Plan& plan) {
  if (plan.launches().empty()) return;
  for (const Launch& launch : plan.launches()) check_limits(device, launch);
  const Loaded& loaded = loaded_on(device);
  const CurrentDevice current(device);
  std::pmr::vector<void*> parameters(plan.memory());
  for (const Launch& launch : plan.launches()) {
    const LaunchSite& site = program_.sites[launch.site];
    parameters.clear();
    uint64_t* word = plan.arguments(launch);
    for (const Argument& argument : site.arguments) parameters.push_back(std::exchange(word, word + argument.words()));
    void* stream = device.emulated ? nullptr : hip::stream(launch.stream);
    const int code = queue(device.driver.api(), loaded.functions[launch.site], launch, stream, parameters.data());
    if (code != hip::kSuccess) {
      device.driver.report(code, text("kernel `", site.kernel, "` on ", device.title()),
                           launch_advice(code, stream, image_));
    }
  }
}

void Executable::load(Device& device) {
  check_architecture(device);
  if (!program_.sites.empty()) loaded_on(device);
}

void Executable::visit_module(Device& device, void (*visit)(void* module, void* context), void* context) {
  check_architecture(device);
  if (program_.sites.empty()) return;
  void* module = loaded_on(device).module->handle();
  const CurrentDevice current(device);
  visit(module, context);
}

int Executable::occupancy(Device& device, std::span<const uint64_t> slots) {
  check_architecture(device);
  const auto ask = device.driver.api().hipModuleOccupancyMaxActiveBlocksPerMultiprocessor;
  if (ask == nullptr) fail(FLYDSL_DEVICE_ERROR, device.driver.path(), " cannot tell an occupancy. Update HIP.");
  Plan plan(program_, slots);
  if (plan.launches().empty()) fail(FLYDSL_BAD_LAUNCH, "these arguments launch no kernel, so there is no occupancy");
  int fewest = INT_MAX;
  for (const Launch& launch : plan.launches()) {
    check_limits(device, launch);
    void* function = loaded_on(device).functions[launch.site];
    const auto threads = static_cast<int>(launch.block[0] * launch.block[1] * launch.block[2]);
    const CurrentDevice current(device);
    int blocks = 0;
    device.driver.check(ask(&blocks, function, threads, static_cast<size_t>(launch.shared_bytes)), "finding occupancy");
    fewest = std::min(fewest, blocks);
  }
  return fewest;
}

void Executable::run(Device& device, std::span<const uint64_t> slots) {
  check_architecture(device);
  Plan plan(program_, slots);
  submit(device, plan);
}

void Executable::emulate(Device& device, std::span<const uint64_t> slots, std::span<const flydsl_host_range> ranges) {
  if (!device.emulated) fail(FLYDSL_BAD_ARGUMENT, device.title(), " is not an emulated device");
  const std::lock_guard lock(device.driver.emulation_mutex());
  RegisteredRanges registered(device.driver, ranges);
  registered.add_all();
  const CurrentDevice current(device);
  try {
    run(device, slots);
  } catch (...) {
    device.driver.api().hipDeviceSynchronize();  // earlier launches must end before their memory goes
    throw;
  }
  if (const int code = device.driver.api().hipDeviceSynchronize(); code != hip::kSuccess) {
    device.driver.report(code, text("a kernel on ", device.title()));
  }
}

}  // namespace flydsl
