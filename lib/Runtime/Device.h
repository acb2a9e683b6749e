//===- Device.h - What the runtime needs from a device --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_RUNTIME_DEVICE_H
#define VORTEX_LIB_RUNTIME_DEVICE_H

#include "vortex-c/Runtime.h"
#include "vortex/Runtime/ABI.h"

#include <functional>
#include <memory>
#include <string>

namespace vortex {

using Stream = void *;

/// Where memory lives.
struct Place {
  Place() = default;
  Place(VortexDeviceKind kind, int32_t ordinal)
      : kind(kind), ordinal(kind == VORTEX_DEVICE_CPU ? 0 : ordinal) {}

  bool isHost() const { return kind == VORTEX_DEVICE_CPU; }
  bool operator!=(Place other) const {
    return kind != other.kind || ordinal != other.ordinal;
  }
  std::string str() const {
    if (isHost())
      return "cpu";
    if (kind == VORTEX_DEVICE_CUDA)
      return "cuda:" + std::to_string(ordinal);
    return "unknown device kind " + std::to_string(kind);
  }

  VortexDeviceKind kind = VORTEX_DEVICE_CPU;
  int32_t ordinal = 0;
};

/// A copy of `height` runs of `width` bytes within a device. Each pitch is
/// between `width` and `kMaxPitch`, unless there is only one run.
struct PitchedCopy {
  static constexpr int64_t kMaxPitch = INT32_MAX;

  char *destination;
  const char *source;
  int64_t destinationPitch, sourcePitch;
  int64_t width, height;
};

/// The kernels of a module, ready to launch.
class Kernels {
public:
  virtual ~Kernels() = default;

  /// `mayOverlap` allows a dependent launch, for a kernel that supports it.
  virtual void launch(int64_t kernel, int64_t blocks, int64_t cluster,
                      void **arguments, bool mayOverlap, Stream stream) = 0;
};

/// The CPU, or one GPU. Failures are thrown as `Error`.
class Device {
public:
  struct Facts {
    Place place;
    std::string name;
    const char *target = nullptr;
    int64_t processors = 0;
    int64_t cacheBytes = 0;
    /// The status words, as the host and as kernels address them.
    int64_t *hostStatus = nullptr;
    void *deviceStatus = nullptr;
    /// For preparing new memory. Unlike the default stream, it neither waits
    /// for the caller's streams nor spoils their capture.
    Stream ownStream = nullptr;
  };

  virtual ~Device() = default;

  const Facts &getFacts() const { return facts; }

  /// Returns zeroed memory. `bytes` is positive.
  virtual void *allocate(int64_t bytes) = 0;
  virtual void deallocate(void *data, int64_t bytes) noexcept = 0;

  /// These are ordered on `stream`, and do not wait for the copy.
  virtual void write(void *destination, const void *host, int64_t bytes,
                     Stream stream) = 0;
  virtual void read(void *host, const void *source, int64_t bytes,
                    Stream stream) = 0;
  virtual void copy(const PitchedCopy &copy, Stream stream) = 0;

  /// As `vortexContextStage`. `bytes` is positive.
  virtual void stage(int64_t bytes, const std::function<void(void *)> &use,
                     Stream stream) = 0;

  virtual void synchronize(Stream stream) = 0;

  /// As `abi::Call::encodeTensorMap`.
  virtual void encodeTensorMap(const abi::TensorMapRequest &request,
                               void *map) = 0;

  virtual std::unique_ptr<Kernels> load(const abi::Module &image) = 0;

  /// Stores in each sample the seconds that the work of `enqueue` takes, after
  /// running it once to warm up.
  virtual void time(const std::function<void(Stream)> &enqueue, double *samples,
                    int64_t numSamples) = 0;

protected:
  Facts facts;
};

/// Zero threads means the default.
std::unique_ptr<Device> createCpuDevice(int64_t threads);
std::unique_ptr<Device> createCudaDevice(int32_t ordinal);

} // namespace vortex

#endif // VORTEX_LIB_RUNTIME_DEVICE_H
