//===- CudaStaging.h - Pinned memory for data from the host ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_RUNTIME_CUDASTAGING_H
#define VORTEX_LIB_RUNTIME_CUDASTAGING_H

#include "CudaContext.h"

#include <functional>
#include <list>
#include <mutex>
#include <optional>

namespace vortex::cuda {

/// Blocks of pinned memory, each of which serves one copy or launch at a time.
/// Freeing waits for the device, so they all stay.
class Staging {
public:
  explicit Staging(const PrimaryContext &context)
      : context(context), driver(context.driver) {}

  /// Calls `use` with a block, which is kept until the work then on `stream` is
  /// done. The context must be current.
  void lend(int64_t bytes, const std::function<void(void *)> &use,
            void *stream);

private:
  struct Block {
    Block(const PrimaryContext &context, int64_t bytes);

    int64_t bytes;
    Resource memory, done;
    /// The stream of its latest use, if the driver numbers streams.
    std::optional<uint64_t> stream;
  };
  using Blocks = std::list<Block>;

  Blocks take(int64_t bytes);
  void giveBack(Blocks &lent, void *stream);
  bool isDone(const Block &block) const;
  void release(Blocks::iterator finished);

  const PrimaryContext &context;
  const Driver &driver;
  std::mutex turn;
  /// Those that the device may yet read, oldest first.
  Blocks busy;
  /// The others, latest first, since those are still in the host's caches.
  Blocks idle;
  int64_t heldBytes = 0;
};

} // namespace vortex::cuda

#endif // VORTEX_LIB_RUNTIME_CUDASTAGING_H
