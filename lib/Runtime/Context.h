//===- Context.h - A device, its memory and its error flag ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_RUNTIME_CONTEXT_H
#define VORTEX_LIB_RUNTIME_CONTEXT_H

#include "Device.h"

#include <atomic>

namespace vortex {

/// Everything made from a context shares ownership of it.
class Context {
public:
  explicit Context(const VortexContextOptions &options);

  Device &getDevice() const { return *device; }
  Place getPlace() const { return device->getFacts().place; }
  int64_t getHeldBytes() const { return heldBytes; }

  /// Throws, and clears, the faults that kernels have flagged.
  void check();

private:
  friend class Buffer;

  std::unique_ptr<Device> device;
  std::atomic<int64_t> heldBytes{0};
};

/// Zeroed memory on a context's device.
class Buffer {
public:
  Buffer(std::shared_ptr<Context> context, int64_t bytes);
  Buffer(const Buffer &) = delete;
  Buffer &operator=(const Buffer &) = delete;
  ~Buffer();

  Device &getDevice() const { return context->getDevice(); }
  char *getData() const { return data; }
  int64_t getBytes() const { return bytes; }

  /// These do not wait for the copy.
  void write(int64_t offset, const void *source, int64_t length, Stream stream);
  void read(int64_t offset, void *destination, int64_t length,
            Stream stream) const;

private:
  void checkCopy(int64_t offset, const void *host, int64_t length) const;

  std::shared_ptr<Context> context;
  char *data = nullptr;
  int64_t bytes;
};

} // namespace vortex

#endif // VORTEX_LIB_RUNTIME_CONTEXT_H
