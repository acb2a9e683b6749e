//===- CpuDevice.cpp - The host as a device -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Device.h"
#include "Support.h"
#include "ThreadPool.h"
#include "vortex/Runtime/HostLevels.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sched.h>
#include <string_view>
#include <sys/mman.h>
#include <unistd.h>

using namespace vortex;

static constexpr int64_t kMaxThreads = 1024;
static constexpr int64_t kHugePageBytes = int64_t{2} << 20;

static int64_t getDefaultThreads() {
  const char *text = std::getenv("VORTEX_NUM_THREADS");
  if (text && *text) {
    const char *end = text + std::strlen(text);
    int64_t threads = 0;
    if (std::from_chars(text, end, threads).ptr != end || threads < 1 ||
        threads > kMaxThreads)
      refuse("VORTEX_NUM_THREADS must be a number between 1 and ", kMaxThreads,
             ", but is '", text, "'");
    return threads;
  }
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0)
    return CPU_COUNT(&cores);
  return std::clamp<int64_t>(sysconf(_SC_NPROCESSORS_ONLN), 1, kMaxThreads);
}

static std::string getCpuName() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    size_t colon = line.find(": ");
    if (line.rfind("model name", 0) == 0 && colon != std::string::npos)
      return line.substr(colon + 2);
  }
  return "unknown CPU";
}

/// The size of the last cache that the first core can reach.
static int64_t getCacheBytes() {
  int64_t largest = 0;
  for (int index = 0;; ++index) {
    std::ifstream file(
        concat("/sys/devices/system/cpu/cpu0/cache/index", index, "/size"));
    int64_t kilobytes = 0;
    if (!(file >> kilobytes))
      return largest;
    largest = std::max(largest, kilobytes * 1024);
  }
}

/// Maps zeroed memory on huge pages where the system allows: a gather over
/// small pages spends much of its time on misses in the TLB.
static void *mapHugePages(int64_t bytes) {
  int64_t length = alignUp(bytes, kHugePageBytes, "buffer");
  void *mapping =
      mmap(nullptr, checkedAdd(length, kHugePageBytes, "buffer"),
           PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    return nullptr;
  size_t head = -reinterpret_cast<uintptr_t>(mapping) % kHugePageBytes;
  char *data = static_cast<char *>(mapping) + head;
  if (head != 0)
    munmap(mapping, head);
  munmap(data + length, kHugePageBytes - head);
  madvise(data, length, MADV_HUGEPAGE);
  return data;
}

static void *allocateSmall(int64_t bytes) {
  void *data = nullptr;
  if (posix_memalign(&data, abi::kWorkspaceAlignment, bytes) != 0)
    return nullptr;
  return std::memset(data, 0, bytes);
}

/// Code for "cpu" was compiled in this process. An object file has a level.
static void checkTarget(std::string_view target) {
  const auto *highest = abi::kHostLevels + abi::getHostLevel();
  if (target != "cpu" && !std::count(abi::kHostLevels, highest + 1, target))
    refuse("the module was compiled for ", target, ", but this processor is ",
           *highest, "; compile it for that");
}

namespace {
class CpuKernels final : public Kernels {
public:
  CpuKernels(const abi::Module &image, ThreadPool &pool)
      : image(image), pool(pool) {}

  void launch(int64_t kernel, int64_t blocks, int64_t, void **arguments, bool,
              Stream) override {
    pool.run(image.kernels[kernel].runBlock, arguments, blocks);
  }

private:
  const abi::Module &image;
  ThreadPool &pool;
};

class CpuDevice final : public Device {
public:
  explicit CpuDevice(int64_t threads) : pool(threads) {
    facts.name = getCpuName();
    facts.target = "cpu";
    facts.processors = threads;
    facts.cacheBytes = getCacheBytes();
    facts.deviceStatus = facts.hostStatus = status;
  }

  void *allocate(int64_t bytes) override {
    void *data =
        bytes < kHugePageBytes ? allocateSmall(bytes) : mapHugePages(bytes);
    if (!data)
      fail(VORTEX_ERROR_OUT_OF_MEMORY, "out of memory: cannot allocate ", bytes,
           " bytes on the CPU");
    return data;
  }

  void deallocate(void *data, int64_t bytes) noexcept override {
    if (bytes < kHugePageBytes)
      std::free(data);
    else
      munmap(data,
             (bytes + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes);
  }

  void write(void *destination, const void *host, int64_t bytes,
             Stream) override {
    std::memmove(destination, host, bytes);
  }

  void stage(int64_t bytes, const std::function<void(void *)> &use,
             Stream) override {
    auto release = [&](void *data) { deallocate(data, bytes); };
    std::unique_ptr<void, decltype(release)> memory(allocate(bytes), release);
    use(memory.get());
  }

  void read(void *host, const void *source, int64_t bytes, Stream) override {
    std::memmove(host, source, bytes);
  }

  void copy(const PitchedCopy &copy, Stream) override {
    for (int64_t run = 0; run < copy.height; ++run)
      std::memcpy(copy.destination + run * copy.destinationPitch,
                  copy.source + run * copy.sourcePitch, copy.width);
  }

  void synchronize(Stream) override {}

  void encodeTensorMap(const abi::TensorMapRequest &, void *) override {
    refuse("the CPU has no tensor maps");
  }

  std::unique_ptr<Kernels> load(const abi::Module &image) override {
    if (image.ptx)
      refuse("the module was compiled for ", image.target,
             ", but the context is on the CPU");
    checkTarget(image.target);
    return std::make_unique<CpuKernels>(image, pool);
  }

  void time(const std::function<void(Stream)> &enqueue, double *samples,
            int64_t numSamples) override {
    using Clock = std::chrono::steady_clock;
    enqueue(nullptr);
    for (int64_t i = 0; i < numSamples; ++i) {
      Clock::time_point start = Clock::now();
      enqueue(nullptr);
      samples[i] = std::chrono::duration<double>(Clock::now() - start).count();
    }
  }

private:
  ThreadPool pool;
  int64_t status[abi::kNumFaults] = {};
};
} // namespace

std::unique_ptr<Device> vortex::createCpuDevice(int64_t threads) {
  checkRange(threads, 0, kMaxThreads, "the number of threads");
  return std::make_unique<CpuDevice>(threads ? threads : getDefaultThreads());
}
