//===- stream.c - Threaded reads that compute nothing ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

typedef uint64_t Words __attribute__((vector_size(64)));

enum { kChunkBytes = 1 << 20, kChunkVectors = kChunkBytes / sizeof(Words) };

enum { kPageVectors = 4, kChunkPages = kChunkVectors / kPageVectors };
enum { kPagesAhead = 16 };

typedef struct {
  const Words *const *buffers;
  const int32_t *const *tables;
  int64_t chunksPerBuffer, chunks;
  atomic_int_fast64_t next;
  atomic_uint_fast64_t sum;
} Job;

static void readChunk(const Words *data, Words sums[4]) {
  // Four streams at once keep more of the hardware's prefetchers busy.
  for (int i = 0; i < kChunkVectors / 4; ++i)
    for (int j = 0; j < 4; ++j)
      sums[j] += data[j * (kChunkVectors / 4) + i];
}

static void gatherChunk(const Words *pool, const int32_t *ids, Words sums[4]) {
  for (int i = 0; i < kChunkPages; ++i) {
    int64_t id = ids[i], later = ids[(i + kPagesAhead) % kChunkPages];
    for (int j = 0; j < kPageVectors; ++j) {
      __builtin_prefetch(pool + later * kPageVectors + j);
      sums[j] += pool[id * kPageVectors + j];
    }
  }
}

static void *work(void *argument) {
  Job *job = argument;
  Words sums[4] = {{0}};
  for (int64_t chunk; (chunk = job->next++) < job->chunks;) {
    int64_t buffer = chunk / job->chunksPerBuffer;
    int64_t part = chunk % job->chunksPerBuffer;
    if (job->tables)
      gatherChunk(job->buffers[buffer],
                  job->tables[buffer] + part * kChunkPages, sums);
    else
      readChunk(job->buffers[buffer] + part * kChunkVectors, sums);
  }
  Words total = sums[0] + sums[1] + sums[2] + sums[3];
  for (int i = 0; i < 8; ++i)
    job->sum += total[i];
  return 0;
}

/// Returns the sum of the 64-bit words of `count` buffers, each aligned to 64
/// bytes and a whole number of megabytes long. With `tables`, reads each in the
/// order of its table, 256 bytes at a time. Threads start once, and never wait
/// for each other between buffers.
uint64_t streamRead(const Words *const *buffers, const int32_t *const *tables,
                    int64_t count, int64_t bytes, int64_t threads) {
  int64_t chunks = bytes / kChunkBytes;
  Job job = {buffers, tables, chunks, count * chunks, 0, 0};
  pthread_t ids[threads];
  int64_t started = 0;
  while (started < threads - 1 && !pthread_create(&ids[started], 0, work, &job))
    ++started;
  work(&job);
  while (started)
    pthread_join(ids[--started], 0);
  return job.sum;
}
