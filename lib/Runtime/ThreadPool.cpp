//===- ThreadPool.cpp - Threads that run the blocks of a kernel -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ThreadPool.h"
#include "Support.h"

#include <chrono>
#include <climits>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <system_error>
#include <unistd.h>

using namespace vortex;

/// Kernels keep whole tiles on the stack. Untouched pages cost nothing.
static constexpr size_t kStackBytes = size_t{64} << 20;

/// Long enough to bridge the gap between the kernels of a decode step.
static constexpr std::chrono::microseconds kSpinTime(200);

/// Waits a moment. The occasional yield frees the core for the awaited thread
/// when there are more threads than cores.
static void relax(unsigned spins) {
  if (spins % 256 == 0)
    sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

ThreadPool::ThreadPool(int64_t threads) : process(getpid()) {
  workers.reserve(threads - 1);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  auto start = [](void *pool) -> void * {
    static_cast<ThreadPool *>(pool)->work();
    return nullptr;
  };
  int error = 0;
  for (int64_t i = 1; i < threads && !error; ++i) {
    pthread_t worker = {};
    error = pthread_create(&worker, &attributes, start, this);
    if (!error)
      workers.push_back(worker);
  }
  pthread_attr_destroy(&attributes);
  if (error) {
    stop();
    fail(VORTEX_ERROR_SYSTEM, "cannot start ", threads,
         " threads: pthread_create failed: ",
         std::generic_category().message(error));
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  // The child of a fork has no workers.
  if (getpid() != process)
    return;
  stopping = true;
  signal();
  for (pthread_t worker : workers)
    pthread_join(worker, nullptr);
}

void ThreadPool::signal() {
  ++epoch;
  if (sleepers > 0)
    syscall(SYS_futex, &epoch, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr,
            0);
}

void ThreadPool::waitForSignal(uint32_t seen) {
  auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  for (unsigned spins = 1; epoch == seen; ++spins) {
    if (std::chrono::steady_clock::now() < deadline) {
      relax(spins);
      continue;
    }
    ++sleepers;
    syscall(SYS_futex, &epoch, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
    --sleepers;
  }
}

void ThreadPool::runBlocks() {
  for (int64_t block = nextBlock++; block < job.blocks; block = nextBlock++)
    job.runBlock(job.arguments, block, job.blocks);
}

void ThreadPool::work() {
  for (uint32_t seen = 0;;) {
    waitForSignal(seen);
    seen = epoch;
    if (stopping)
      return;
    ++busy;
    if (open)
      runBlocks();
    --busy;
  }
}

void ThreadPool::run(RunBlock runBlock, void **arguments, int64_t blocks) {
  if (blocks <= 1 || workers.empty() || getpid() != process) {
    for (int64_t block = 0; block < blocks; ++block)
      runBlock(arguments, block, blocks);
    return;
  }

  std::lock_guard<std::mutex> lock(turn);
  job = {runBlock, arguments, blocks};
  nextBlock = 0;
  open = true;
  signal();
  runBlocks();
  open = false;
  for (unsigned spins = 1; busy > 0; ++spins)
    relax(spins);
}
