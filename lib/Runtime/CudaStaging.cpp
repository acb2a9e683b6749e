//===- CudaStaging.cpp - Pinned memory for data from the host -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CudaStaging.h"

#include <algorithm>

using namespace vortex::cuda;

static constexpr int64_t kLeastBytes = 64 << 10, kMostHeldBytes = 256 << 20;
/// Asking after an event takes half as long as a launch. So up to this many
/// blocks are left busy without a question, while they hold few bytes.
static constexpr size_t kUnaskedBlocks = 6;
static constexpr int64_t kFewBytes = 4 << 20;

Staging::Block::Block(const PrimaryContext &context, int64_t bytes)
    : bytes(bytes), memory(context, context.driver.cuMemFreeHost),
      done(context, context.driver.cuEventDestroy) {
  context.driver.cuMemHostAlloc(&memory.handle, bytes, kHostAllocDeviceMap);
  context.driver.cuEventCreate(&done.handle, kEventDisableTiming);
}

void Staging::lend(int64_t bytes, const std::function<void(void *)> &use,
                   void *stream) {
  Blocks lent = take(bytes);
  try {
    use(lent.front().memory.handle);
  } catch (...) {
    giveBack(lent, stream);
    throw;
  }
  giveBack(lent, stream);
}

bool Staging::isDone(const Block &block) const {
  Result result = driver.cuEventQuery.unchecked(block.done.handle);
  if (result != kSuccess && result != kErrorNotReady)
    driver.fail("cuEventQuery", result);
  return result == kSuccess;
}

/// A stream works in order, so its earlier blocks are free as well.
void Staging::release(Blocks::iterator finished) {
  for (auto next = busy.begin(); next != finished;)
    if (auto block = next++; block->stream && block->stream == finished->stream)
      idle.splice(idle.begin(), busy, block);
  idle.splice(idle.begin(), busy, finished);
}

Staging::Blocks Staging::take(int64_t bytes) {
  std::lock_guard<std::mutex> lock(turn);
  if (busy.size() >= kUnaskedBlocks) {
    // A later block would free more, but is less likely to be done.
    auto middle =
        std::next(busy.begin(), static_cast<int64_t>(busy.size() / 2));
    if (isDone(*middle))
      release(middle);
  }

  auto findFit = [&](Blocks &blocks) {
    return std::find_if(blocks.begin(), blocks.end(),
                        [&](Block &block) { return block.bytes >= bytes; });
  };
  if (heldBytes >= kFewBytes && findFit(idle) == idle.end()) {
    auto oldest = findFit(busy);
    if (oldest != busy.end() && heldBytes >= kMostHeldBytes)
      driver.cuEventSynchronize(oldest->done.handle);
    if (oldest != busy.end() &&
        (heldBytes >= kMostHeldBytes || isDone(*oldest)))
      release(oldest);
  }

  Blocks lent;
  if (auto block = findFit(idle); block != idle.end()) {
    lent.splice(lent.end(), idle, block);
    return lent;
  }
  // Sizes are powers of two, so that a table that grows leaves few behind.
  int64_t room = kLeastBytes;
  while (room < bytes)
    room = checkedMul(room, 2, "upload");
  lent.emplace_back(context, room);
  heldBytes += room;
  return lent;
}

void Staging::giveBack(Blocks &lent, void *stream) {
  Block &block = lent.front();
  // A stream's handle may be reused, and one stands for a stream of each
  // thread.
  unsigned long long id = 0;
  bool hasId = driver.cuStreamGetId.unchecked &&
               driver.cuStreamGetId.unchecked(stream, &id) == kSuccess;
  block.stream = hasId ? std::optional<uint64_t>(id) : std::nullopt;

  // Under the lock, so that a stream's events are in the order of `busy`.
  std::lock_guard<std::mutex> lock(turn);
  Result result = driver.cuEventRecord.unchecked(block.done.handle, stream);
  if (result == kSuccess)
    return busy.splice(busy.end(), lent);
  // Nothing else would keep the next use from overwriting this one.
  driver.cuStreamSynchronize.unchecked(stream);
  idle.splice(idle.begin(), lent);
  driver.fail("cuEventRecord", result);
}
