//===- PageIds.cpp - Loops over every page of a table ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PageIds.h"

#include <algorithm>

using namespace vortex::python;

// The baseline instruction set has no maximum or product of 32-bit lanes.
#ifdef __x86_64__
#define VORTEX_VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define VORTEX_VECTORIZED
#endif

template <typename Unsigned>
__attribute__((always_inline)) static inline uint32_t
copyRun(const void *data, int64_t offset, int64_t stride, int64_t count,
        int32_t *__restrict to) {
  Unsigned bits = 0;
  uint32_t largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    auto id = load<Unsigned>(data, offset + i * stride);
    bits |= id;
    largest = std::max(largest, static_cast<uint32_t>(id));
    to[i] = static_cast<int32_t>(id);
  }
  return bits == static_cast<uint32_t>(bits) ? largest : UINT32_MAX;
}

/// After a GPU has read pinned memory, getting its cache lines back takes most
/// of a copy's time. So each is asked for well before it is written.
static inline void prefetchToWrite(const int32_t *to) {
  constexpr int kAheadBytes = 2048;
#ifdef __x86_64__
  // The builtin would only ask to read. Every x86-64 chip accepts this.
  asm volatile("prefetchw %c1(%0)" : : "r"(to), "i"(kAheadBytes));
#else
  __builtin_prefetch(reinterpret_cast<const char *>(to) + kAheadBytes, 1);
#endif
}

/// Copies a cache line at a time.
VORTEX_VECTORIZED static uint32_t copyWords(const void *data, int64_t offset,
                                            int64_t count, int32_t *to) {
  using Lanes = uint32_t __attribute__((vector_size(32)));
  constexpr int64_t kLanes = sizeof(Lanes) / sizeof(uint32_t);
  const char *from =
      static_cast<const char *>(data) + offset * int64_t{sizeof(*to)};
  Lanes tops = {};
  int64_t done = 0;
  while (done + 2 * kLanes <= count) {
    prefetchToWrite(to + done);
    for (int half = 0; half < 2; ++half, done += kLanes) {
      Lanes ids;
      std::memcpy(&ids, from + done * sizeof(*to), sizeof(ids));
      tops = ids > tops ? ids : tops;
      std::memcpy(to + done, &ids, sizeof(ids));
    }
  }
  uint32_t largest = copyRun<uint32_t>(from, done, 1, count - done, to + done);
  for (int64_t lane = 0; lane < kLanes; ++lane)
    largest = std::max<uint32_t>(largest, tops[lane]);
  return largest;
}

VORTEX_VECTORIZED static uint32_t copyLongs(const void *data, int64_t offset,
                                            int64_t count, int32_t *to) {
  return copyRun<uint64_t>(data, offset, 1, count, to);
}

uint32_t vortex::python::copyIds(const Array &table, int64_t offset,
                                 int64_t count, int32_t *to) {
  int64_t stride = table.strides[table.rank - 1];
  if (stride == 1)
    return table.type == VORTEX_TYPE_I32
               ? copyWords(table.data, offset, count, to)
               : copyLongs(table.data, offset, count, to);
  return table.type == VORTEX_TYPE_I32
             ? copyRun<uint32_t>(table.data, offset, stride, count, to)
             : copyRun<uint64_t>(table.data, offset, stride, count, to);
}

VORTEX_VECTORIZED static void repeatRun(const int32_t *ids, int64_t count,
                                        int32_t heads, int32_t *__restrict to) {
  for (int32_t head = 0; head < heads; ++head)
    for (int64_t i = 0; i < count; ++i)
      *to++ = ids[i] * heads + head;
}

void vortex::python::repeatIds(const int32_t *ids, int64_t count, int32_t heads,
                               int32_t *to) {
  repeatRun(ids, count, heads, to);
}

std::optional<int32_t>
vortex::python::findDuplicate(const std::vector<int32_t> &ids,
                              int64_t largest) {
  // A bit for each id is quicker than sorting, unless ids lie very far apart.
  constexpr size_t kBits = 64, kMostWordsPerId = 256;
  size_t words = (largest + kBits) / kBits;
  if (words > ids.size() * kMostWordsPerId) {
    std::vector<int32_t> sorted = ids;
    std::sort(sorted.begin(), sorted.end());
    auto twice = std::adjacent_find(sorted.begin(), sorted.end());
    return twice == sorted.end() ? std::nullopt : std::optional(*twice);
  }
  std::vector<uint64_t> seen(words);
  uint32_t least = UINT32_MAX;
  for (uint32_t id : ids) {
    uint64_t &word = seen[id / kBits], bit = uint64_t{1} << id % kBits;
    least = std::min(least, word & bit ? id : UINT32_MAX);
    word |= bit;
  }
  return least == UINT32_MAX ? std::nullopt : std::optional<int32_t>(least);
}
