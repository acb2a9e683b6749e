//===- ThreadPool.h - Threads that run the blocks of a kernel -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_RUNTIME_THREADPOOL_H
#define VORTEX_LIB_RUNTIME_THREADPOOL_H

#include <atomic>
#include <cstdint>
#include <mutex>
#include <pthread.h>
#include <sys/types.h>
#include <vector>

namespace vortex {

/// Persistent workers that spin briefly after a kernel and then sleep. The
/// caller takes part, and waits only for workers that took a block, so a worker
/// that is asleep or descheduled delays nobody.
class ThreadPool {
public:
  using RunBlock = void (*)(void **arguments, int64_t block, int64_t blocks);

  /// `threads` includes the caller.
  explicit ThreadPool(int64_t threads);
  ~ThreadPool();

  /// Runs each block once. Concurrent calls take turns.
  void run(RunBlock runBlock, void **arguments, int64_t blocks);

private:
  struct Job {
    RunBlock runBlock;
    void **arguments;
    int64_t blocks;
  };

  void work();
  void runBlocks();
  void waitForSignal(uint32_t seen);
  void signal();
  void stop();

  std::vector<pthread_t> workers;
  pid_t process;
  std::mutex turn;

  /// Workers read `job` only while they count as `busy` and it is `open`.
  Job job = {};
  std::atomic<bool> open{false}, stopping{false};
  /// Changes whenever there is news for the workers.
  std::atomic<uint32_t> epoch{0};
  alignas(64) std::atomic<int64_t> nextBlock{0};
  alignas(64) std::atomic<int64_t> busy{0};
  std::atomic<int64_t> sleepers{0};
};

} // namespace vortex

#endif // VORTEX_LIB_RUNTIME_THREADPOOL_H
