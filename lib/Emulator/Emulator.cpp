//===- Emulator.cpp - Runs the lanes of a GPU on the host -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Emulator/Emulator.h"

#include "Fibre.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <string>
#include <vector>

using namespace vortex::emulator;

static constexpr int kPoison = 0xff;

namespace {
/// Where a lane has stopped.
enum class Stop {
  None,
  SyncBlock,
  SyncWarp,
  Ballot,
  Sum,
  Shuffle,
  Mma,
  LoadMatrices,
  End
};

/// An asynchronous copy that has not arrived.
struct Copy {
  char *to;
  int64_t bytes, group;
  char data[16];
};

void runLane();

struct Lane {
  Fibre fibre{runLane};
  Stop stop = Stop::None;
  int64_t site = 0;
  /// The operands and the result of the collective that the lane is in.
  uint32_t value = 0, sourceLane = 0, result = 0;
  MmaFragments *fragments = nullptr;
  const uint16_t *row = nullptr;
  uint16_t *loaded = nullptr;
  std::deque<Copy> copies;
  int64_t committedGroups = 0;
};

struct alignas(128) SharedLine {
  char bytes[128];
};

/// The block that this host thread runs. Its lanes serve the next block too.
struct Block {
  void (*body)(void **, int64_t, int64_t) = nullptr;
  void **arguments = nullptr;
  int64_t index = 0, blocks = 0, sharedBytes = 0;
  std::vector<SharedLine> shared;
  std::deque<Lane> lanes;
  /// The thread that is running.
  int64_t thread = 0;

  Lane &lane() { return lanes[thread]; }
};

thread_local Block current;

void runLane() {
  current.body(current.arguments, current.index, current.blocks);
  current.lane().stop = Stop::End;
}
} // namespace

[[noreturn]] static void fail(const std::string &message) {
  std::string text = "error: lane emulator: block " +
                     std::to_string(current.index) + ", thread " +
                     std::to_string(current.thread) + ": " + message + "\n";
  std::fputs(text.c_str(), stderr);
  std::_Exit(1);
}

//===----------------------------------------------------------------------===//
// Collectives
//===----------------------------------------------------------------------===//

static float asFloat(uint32_t word) {
  float value = 0;
  std::memcpy(&value, &word, sizeof(value));
  return value;
}

/// Gives the number in the low bits of `bits`.
static float widen(uint32_t bits, MmaType type) {
  if (type == MmaType::I8)
    return static_cast<int8_t>(bits);
  if (type == MmaType::TF32)
    return asFloat(bits & ~uint32_t{0x1fff});
  if (type == MmaType::BF16)
    return asFloat(bits << 16);
  int exponent = static_cast<int>((bits >> 10) & 0x1f);
  uint32_t fraction = bits & 0x3ff;
  float magnitude = 0;
  if (exponent == 0x1f)
    magnitude = fraction ? NAN : INFINITY;
  else if (exponent == 0)
    magnitude = std::ldexp(static_cast<float>(fraction), -24);
  else
    magnitude = std::ldexp(static_cast<float>(fraction | 0x400), exponent - 25);
  return bits & 0x8000 ? -magnitude : magnitude;
}

/// Does `mma.sync` with the fragment layouts of the PTX manual.
static void multiply(Lane *const *warp) {
  auto type = static_cast<MmaType>(warp[0]->value);
  int perWord = type == MmaType::I8 ? 4 : type == MmaType::TF32 ? 1 : 2;
  float a[16][32], b[8][32];
  for (int lane = 0; lane < kLanes; ++lane) {
    const MmaFragments &fragments = *warp[lane]->fragments;
    auto unpack = [&](uint32_t word, float *line, int half) {
      for (int i = 0; i < perWord; ++i)
        line[(((4 * half) + (lane % 4)) * perWord) + i] =
            widen(word >> (32 / perWord * i), type);
    };
    for (int i = 0; i < 4; ++i)
      unpack(fragments.a[i], a[(lane / 4) + (i % 2 * 8)], i / 2);
    for (int i = 0; i < 2; ++i)
      unpack(fragments.b[i], b[lane / 4], i);
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < 4; ++i) {
      int row = (lane / 4) + (i & 2 ? 8 : 0);
      int column = (2 * (lane % 4)) + (i & 1);
      uint32_t &result = warp[lane]->fragments->c[i];
      double sum = type == MmaType::I8 ? 0 : asFloat(result);
      for (int k = 0; k < 8 * perWord; ++k)
        sum += static_cast<double>(a[row][k]) * b[column][k];
      auto rounded = static_cast<float>(sum);
      if (type == MmaType::I8)
        result += static_cast<uint32_t>(static_cast<int32_t>(sum));
      else
        std::memcpy(&result, &rounded, sizeof(result));
    }
  }
}

/// Each eight lanes give the rows of a matrix, and each lane takes a pair from
/// every matrix.
static void loadMatrices(Lane *const *warp) {
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < 8; ++i) {
      int row = lane / 4, column = (2 * (lane % 4)) + (i & 1);
      if (warp[lane]->value)
        std::swap(row, column);
      warp[lane]->loaded[i] = warp[(i / 2 * 8) + row]->row[column];
    }
  }
}

/// Does the collective at which a whole warp has stopped.
static void exchange(Lane *const *warp) {
  if (warp[0]->stop == Stop::Mma)
    return multiply(warp);
  if (warp[0]->stop == Stop::LoadMatrices)
    return loadMatrices(warp);
  uint32_t total = 0;
  for (int lane = 0; lane < kLanes; ++lane)
    total += warp[0]->stop == Stop::Sum ? warp[lane]->value
                                        : (warp[lane]->value & 1) << lane;
  for (int lane = 0; lane < kLanes; ++lane)
    warp[lane]->result = warp[0]->stop == Stop::Shuffle
                             ? warp[warp[lane]->sourceLane % kLanes]->value
                             : total;
}

//===----------------------------------------------------------------------===//
// Scheduling
//===----------------------------------------------------------------------===//

static std::string describe(const Lane &lane) {
  if (lane.stop == Stop::End)
    return "the end of the kernel";
  constexpr const char *kNames[] = {"",         "block barrier", "warp barrier",
                                    "ballot",   "sum",           "shuffle",
                                    "mma.sync", "ldmatrix"};
  return "collective " + std::to_string(lane.site) + " (" +
         kNames[static_cast<int>(lane.stop)] + ")";
}

/// Checks that the threads in [first, last) have stopped at the same place.
static void checkConverged(int64_t first, int64_t last) {
  const Lane &leader = current.lanes[first];
  for (int64_t thread = first + 1; thread < last; ++thread) {
    const Lane &lane = current.lanes[thread];
    if (lane.stop == leader.stop &&
        (lane.stop == Stop::End || lane.site == leader.site))
      continue;
    current.thread = thread;
    fail("reached " + describe(lane) + ", but thread " + std::to_string(first) +
         " reached " + describe(leader));
  }
}

/// Runs a warp to the end of the kernel or to a barrier of the block.
static void runWarp(int64_t first, int64_t size) {
  Lane *warp[kLanes] = {};
  for (int64_t i = 0; i < size; ++i)
    warp[i] = &current.lanes[first + i];
  // Every other warp runs backwards, so that no order of lanes is always safe.
  bool backwards = (current.index + (first / kLanes)) % 2 != 0;
  while (true) {
    for (int64_t i = 0; i < size; ++i) {
      current.thread = first + (backwards ? size - 1 - i : i);
      current.lane().fibre.resume();
    }
    checkConverged(first, first + size);
    const Lane &leader = current.lanes[first];
    if (leader.stop == Stop::End || leader.stop == Stop::SyncBlock)
      return;
    if (size != kLanes)
      fail("reached " + describe(leader) + " in a warp of " +
           std::to_string(size) + " lanes");
    exchange(warp);
  }
}

/// Suspends this lane until its collective is done, and returns its result.
static uint32_t meet(Stop stop, int64_t site, bool isWholeWarp) {
  Lane &lane = current.lane();
  lane.stop = stop;
  lane.site = site;
  if (!isWholeWarp)
    fail(describe(lane) + " leaves out some lanes, which is not emulated");
  lane.fibre.suspend();
  return lane.result;
}

void vortexEmulatorRunBlock(void (*lane)(void **, int64_t, int64_t),
                            void **arguments, int64_t block, int64_t blocks,
                            int64_t threads, int64_t sharedBytes) {
  current.body = lane;
  current.arguments = arguments;
  current.index = block;
  current.blocks = blocks;
  current.sharedBytes = sharedBytes;
  current.shared.resize((sharedBytes / sizeof(SharedLine)) + 1);
  std::memset(current.shared.data(), kPoison, sharedBytes);
  while (static_cast<int64_t>(current.lanes.size()) < threads)
    current.lanes.emplace_back();
  for (Lane &each : current.lanes)
    each.copies.clear();

  do {
    for (int64_t first = 0; first < threads; first += kLanes)
      runWarp(first, std::min<int64_t>(kLanes, threads - first));
    checkConverged(0, threads);
  } while (current.lanes[0].stop != Stop::End);
}

int64_t vortexEmulatorThreadId() { return current.thread; }

void vortexEmulatorSyncBlock(int64_t site) {
  meet(Stop::SyncBlock, site, true);
}

void vortexEmulatorSyncWarp(int64_t site, uint32_t mask) {
  meet(Stop::SyncWarp, site, mask == UINT32_MAX);
}

uint32_t vortexEmulatorBallot(int64_t site, uint32_t mask, uint32_t vote) {
  current.lane().value = vote;
  return meet(Stop::Ballot, site, mask == UINT32_MAX);
}

uint32_t vortexEmulatorSum(int64_t site, uint32_t mask, uint32_t value) {
  current.lane().value = value;
  return meet(Stop::Sum, site, mask == UINT32_MAX);
}

uint32_t vortexEmulatorShuffle(int64_t site, uint32_t width, uint32_t value,
                               uint32_t sourceLane) {
  current.lane().value = value;
  current.lane().sourceLane = sourceLane;
  return meet(Stop::Shuffle, site, width == kLanes);
}

void vortexEmulatorMma(int64_t site, MmaFragments *fragments, int64_t type) {
  current.lane().fragments = fragments;
  current.lane().value = static_cast<uint32_t>(type);
  meet(Stop::Mma, site, true);
}

void vortexEmulatorLoadMatrices(int64_t site, const uint16_t *row,
                                uint16_t *fragments, int64_t transpose) {
  current.lane().row = row;
  current.lane().loaded = fragments;
  current.lane().value = transpose != 0;
  meet(Stop::LoadMatrices, site, true);
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

void *vortexEmulatorSharedMemory() { return current.shared.data(); }

static void checkBounds(const char *address, int64_t bytes, const void *begin,
                        int64_t size, const char *what) {
  int64_t offset =
      reinterpret_cast<intptr_t>(address) - reinterpret_cast<intptr_t>(begin);
  if (offset < 0 || offset > size - bytes)
    fail("an access of " + std::to_string(bytes) + " bytes at offset " +
         std::to_string(offset) + " is outside " + what + " of " +
         std::to_string(std::max<int64_t>(size, 0)) + " bytes");
}

void vortexEmulatorCheckAccess(const char *address, int64_t bytes,
                               int64_t alignment, const char *begin,
                               const char *end, int64_t isShared) {
  if (bytes == 0)
    return;
  if (isShared)
    checkBounds(address, bytes, current.shared.data(), current.sharedBytes,
                "shared memory");
  checkBounds(address, bytes, begin, end - begin, "its buffer");
  if (reinterpret_cast<uintptr_t>(address) % alignment != 0)
    fail("an access at offset " + std::to_string(address - begin) +
         " of its buffer is not aligned to " + std::to_string(alignment) +
         " bytes");
}

void vortexEmulatorCopyAsync(char *to, const char *from, int64_t bytes,
                             int64_t fromBytes) {
  if ((bytes != 4 && bytes != 8 && bytes != 16) || fromBytes < 0 ||
      fromBytes > bytes)
    fail("cannot copy " + std::to_string(fromBytes) + " bytes into " +
         std::to_string(bytes) + " asynchronously");
  Lane &lane = current.lane();
  Copy copy = {to, bytes, lane.committedGroups, {}};
  std::copy_n(from, fromBytes, copy.data);
  lane.copies.push_back(copy);
  std::memset(to, kPoison, bytes);
}

void vortexEmulatorCommitGroup() { ++current.lane().committedGroups; }

void vortexEmulatorWaitGroups(int64_t pending) {
  Lane &lane = current.lane();
  while (!lane.copies.empty() &&
         lane.copies.front().group < lane.committedGroups - pending) {
    const Copy &copy = lane.copies.front();
    std::memcpy(copy.to, copy.data, copy.bytes);
    lane.copies.pop_front();
  }
}
