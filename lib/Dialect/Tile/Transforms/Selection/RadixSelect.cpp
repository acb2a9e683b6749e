//===- RadixSelect.cpp - Finds the best scores of one row -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RadixSelect.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

using Values = BlockBuilder::Values;

static constexpr int64_t kLeastWidth = 2;

static constexpr int64_t kKeyBits = 32;
static constexpr int64_t kCpuBins = 256;

/// Two counts of a chunk's keys share a word.
static constexpr int64_t kHalfBits = 16;
static constexpr int64_t kHalfMask = 0xFFFF;

int64_t RadixSelect::countBytes(int64_t threads, Shape shape, int64_t most) {
  constexpr int64_t kSmallBuffers = 256;
  return 4 * shape.bins * threads + 2 * std::min(shape.keys * threads, most) +
         kSmallBuffers;
}

RadixSelect::RadixSelect(BlockBuilder &block, Value scores, Shape shape,
                         int64_t most)
    : block(block), b(block.b), scores(scores), slots(shape.keys),
      binsPerThread(block.target.isGpu() ? shape.bins : kCpuBins),
      numBins(binsPerThread * block.threads) {
  // Keys out of range count in a spare bin, since ptxas would branch round
  // every atomic that has a condition.
  bins = block.allocate(numBins + 1, b.getI32Type());
  found = block.allocate(3, b.getI32Type());
  scratch = block.allocate(block.lanes, b.getI32Type());
  list = block.allocate(std::min(slots * block.threads, most), b.getI16Type());
  clearBins();
}

/// The thread's own bins are consecutive, and move as one vector.
void RadixSelect::clearBins() {
  auto type = VectorType::get(binsPerThread, b.getI32Type());
  Value own = block.toIndex(block.mul(block.thread, binsPerThread));
  vector::StoreOp::create(b, arith::ConstantOp::create(b, b.getZeroAttr(type)),
                          bins, own, /*nontemporal=*/false, llvm::Align(16));
}

/// Updates `state` for each slot in use, with a branch for each doubling.
Values RadixSelect::updateSlots(Value width, ValueRange state,
                                function_ref<void(int64_t, Values &)> update) {
  Values current = state;
  auto updateAll = [&](int64_t from, int64_t to) {
    Values next = current;
    for (int64_t slot : llvm::seq(from, to))
      update(slot, next);
    return next;
  };
  current = updateAll(0, kLeastWidth);
  for (int64_t from = kLeastWidth; from < slots; from *= 2) {
    Value isUsed = block.lt(from, width);
    if (state.empty())
      block.buildIf(isUsed, [&] { updateAll(from, 2 * from); });
    else
      current = block.buildIf(isUsed, current,
                              [&] { return updateAll(from, 2 * from); });
  }
  return current;
}

//===----------------------------------------------------------------------===//
// Keys
//===----------------------------------------------------------------------===//

Value tile::buildScoreBits(BlockBuilder &block, Value scores, Value position) {
  ImplicitLocOpBuilder &b = block.b;
  unsigned width = getElementTypeOrSelf(scores).getIntOrFloatBitWidth();
  Value bits = arith::BitcastOp::create(b, b.getIntegerType(width),
                                        block.load(scores, position));
  return width == kKeyBits ? bits
                           : arith::ExtUIOp::create(b, b.getI32Type(), bits);
}

// A key is a score's distance below infinity, in steps of `f32`. The two zeros
// meet, and a NaN of either sign lands past minus infinity.
Value tile::buildScoreKey(BlockBuilder &block, Value scores, Value bits) {
  ImplicitLocOpBuilder &b = block.b;
  constexpr int64_t kInfinity = 0x7F800000, kSign = 0x80000000;
  auto type = cast<FloatType>(getElementTypeOrSelf(scores));
  if (!type.isF32()) {
    Value narrow = arith::BitcastOp::create(
        b, type,
        arith::TruncIOp::create(b, b.getIntegerType(type.getWidth()), bits));
    bits = arith::BitcastOp::create(
        b, b.getI32Type(), arith::ExtFOp::create(b, b.getF32Type(), narrow));
  }
  Value ifNegative = block.sub(bits, kSign - kInfinity);
  Value ifPositive = block.sub(kInfinity, bits);
  return block.min(
      block.select(block.signedLt(bits, 0), ifNegative, ifPositive),
      2 * kInfinity + 1);
}

/// How many slots a run of `count` uses.
Value RadixSelect::buildWidth(Value count) {
  Value width = block.get(kLeastWidth);
  for (int64_t used = kLeastWidth; used < slots; used *= 2)
    width =
        block.select(block.lt(used * block.threads, count), 2 * used, width);
  return width;
}

/// Gives the bits of a chunk's scores. Slots past the run hold a NaN, which
/// loses every tie by its position.
Values RadixSelect::buildLoads(Value first, Value count, Value width) {
  Value warpStart = block.mul(block.mul(block.warp, block.lanes), width);
  Value offset = block.add(warpStart, block.lane);
  Value start = block.ib.add(first, block.toIndex(offset));
  Value left = block.sub(count, offset);
  Value nan = block.get(-1);

  return updateSlots(
      width, Values(slots, nan), [&](int64_t slot, Values &state) {
        Value isInside = block.signedLt(slot * block.lanes, left);
        state[slot] = block.buildIf(isInside, nan, [&] {
          return Values{buildScoreBits(
              block, scores, block.ib.add(start, slot * block.lanes))};
        })[0];
      });
}

Values RadixSelect::buildKeys(ValueRange bits, Value width) {
  return updateSlots(width, bits, [&](int64_t slot, Values &state) {
    state[slot] = buildScoreKey(block, scores, state[slot]);
  });
}

RadixSelect::Run RadixSelect::buildStart(Value first, Value count) {
  Value width = buildWidth(count);
  return {first, count, width, buildLoads(first, count, width)};
}

//===----------------------------------------------------------------------===//
// Rounds
//===----------------------------------------------------------------------===//

void RadixSelect::buildCounts(ValueRange keys, Value width, Value low,
                              Value shift) {
  updateSlots(width, {}, [&](int64_t slot, Values &) {
    Value digit = block.shiftRight(block.sub(keys[slot], low), shift);
    block.increment(bins, block.min(digit, numBins));
  });
}

/// Finds the bin of key number `need`, and gives it, how many of its keys are
/// needed, and how many it has. Leaves the bins empty.
Values RadixSelect::buildSearch(Value need) {
  block.buildBarrier();
  Value own = block.mul(block.thread, binsPerThread);
  Value counts = vector::LoadOp::create(
      b, VectorType::get(binsPerThread, b.getI32Type()), bins,
      block.toIndex(own), /*nontemporal=*/false, llvm::Align(16));
  auto buildSum = [&](Value vector) -> Value {
    return vector::ReductionOp::create(b, vector::CombiningKind::ADD, vector);
  };
  Value sum = buildSum(counts);
  Value left = block.sub(need, block.buildSums(sum, scratch).before);

  block.buildIf(block.lt(block.sub(left, 1), sum), [&] {
    Value bin = own;
    for (int64_t size = binsPerThread / 2; size > 0; size /= 2) {
      auto buildHalf = [&](int64_t from) -> Value {
        return vector::ExtractStridedSliceOp::create(b, counts, from, size, 1);
      };
      Value lower = buildHalf(0), upper = buildHalf(size);
      Value passed = buildSum(lower), isFurther = block.lt(passed, left);
      counts = block.ib.select(isFurther, upper, lower);
      left = block.sub(left, block.select(isFurther, passed, 0));
      bin = block.add(bin, block.select(isFurther, size, 0));
    }
    Values result{bin, left, buildSum(counts)};
    for (auto [i, value] : llvm::enumerate(result))
      block.store(value, found, static_cast<int64_t>(i));
  });
  clearBins();
  block.buildBarrier();
  return {block.load(found, 0), block.load(found, 1), block.load(found, 2)};
}

//===----------------------------------------------------------------------===//
// Ranks
//===----------------------------------------------------------------------===//

/// Gives each thread a bit for each of `width` consecutive keys, so that one
/// scan can rank them all. The bit says whether the key is at most `high`.
Value RadixSelect::buildMarks(ValueRange keys, Value width, Value high) {
  Value start = block.mul(block.lane, width);
  Value ownSlot = block.shiftRight(start, int64_t{llvm::Log2_64(block.lanes)});
  Value mask =
      updateSlots(width, block.get(0), [&](int64_t slot, Values &state) {
        Value votes = block.buildBallot(block.le(keys[slot], high));
        state[0] = block.lanes == 1
                       ? block.bitOr(state[0], block.shiftLeft(votes, slot))
                       : block.select(block.eq(ownSlot, slot), votes, state[0]);
      })[0];
  Value ones = block.shiftRight(-1, block.sub(kKeyBits, width));
  Value firstLane = block.bitAnd(start, block.lanes - 1);
  return block.bitAnd(block.shiftRight(mask, firstLane), ones);
}

/// Keeps the keys marked `below`, and the first other `candidates` that are
/// needed. They pass through a list, so that `keep` runs on neighbouring
/// threads.
RadixSelect::Progress
RadixSelect::buildRanks(Value below, Value candidates, Value width,
                        Progress progress,
                        function_ref<void(Value, Value)> keep) {
  Value numBelow = math::CtPopOp::create(b, below);
  Value numTied =
      block.sub(Value(math::CtPopOp::create(b, candidates)), numBelow);
  BlockBuilder::Sums sums = block.buildSums(
      block.bitOr(numBelow, block.shiftLeft(numTied, kHalfBits)), scratch);
  auto advance = [&](Value counts) {
    Value tied = block.min(block.shiftRight(counts, kHalfBits), progress.need);
    Value rank = block.add(block.bitAnd(counts, kHalfMask), tied);
    return Progress{rank, block.sub(progress.need, tied)};
  };

  // Only the overlapping rows of a bad table could change their scores between
  // passes, and so keep too many.
  int64_t room = cast<MemRefType>(list.getType()).getNumElements();
  Progress own = advance(sums.before);
  Value start = block.mul(block.thread, width);
  block.buildWhile(
      {candidates, own.rank, own.need},
      [&](ValueRange state) { return block.ne(state[0], 0); },
      [&](ValueRange state) {
        Value rest = state[0], rank = state[1], need = state[2];
        Value bit = math::CountTrailingZerosOp::create(b, rest);
        Value isBelow = block.bitAnd(block.shiftRight(below, bit), 1);
        Value isKept = block.min(block.bitOr(isBelow, need), 1);
        block.buildIf(
            block.bitAnd(block.ne(isKept, 0), block.lt(rank, room)), [&] {
              block.store(arith::TruncIOp::create(b, b.getI16Type(),
                                                  block.add(start, bit)),
                          list, rank);
            });
        return Values{block.bitAnd(rest, block.sub(rest, 1)),
                      block.add(rank, isKept),
                      block.sub(need, block.sub(isKept, isBelow))};
      });

  Progress all = advance(sums.total);
  block.buildBarrier();
  block.buildFor(
      block.thread, block.min(all.rank, room), block.threads, [&](Value rank) {
        Value offset =
            arith::ExtUIOp::create(b, b.getI32Type(), block.load(list, rank));
        keep(block.add(progress.rank, rank), offset);
      });
  return {block.add(progress.rank, all.rank), all.need};
}

//===----------------------------------------------------------------------===//
// Passes
//===----------------------------------------------------------------------===//

namespace {
/// What is carried from pass to pass, and from chunk to chunk, before the keys.
/// The range is `2^Shift` keys from `Low` on, of which `Need` are kept.
enum State : uint8_t { Low, Shift, Need, Rank, Ticks, Stage, IsDone, Keys };

/// Once counting is over, the whole range is kept, or only some of its ties.
enum Stages : uint8_t { Counting, Whole, Tied };
} // namespace

// The rounds and the last pass are one loop: the kernel is too short to hide
// the fetching of more code.
Value RadixSelect::build(const Run &run, Value need,
                         function_ref<void(Value, Value)> keep,
                         function_ref<void(Value)> onTick) {
  int64_t chunkSize = slots * block.threads;
  Value count = run.count, width = run.width;

  auto buildPass = [&](ValueRange state) {
    Value low = state[Low], shift = state[Shift];
    Value isSettled = block.ne(state[Stage], Counting);
    Value isCounting = block.eq(state[Stage], Counting);
    Value isFirst = block.eq(shift, kKeyBits);
    Value hasChunks = block.lt(chunkSize, count);
    int64_t digitBits = llvm::Log2_64(numBins);
    Value finer = block.sub(block.max(shift, digitBits), digitBits);

    Values next = block.buildFor(
        0, count, chunkSize, state, [&](Value chunk, ValueRange carried) {
          Value isStale =
              block.bitAnd(hasChunks, block.bitOr(block.ne(shift, kKeyBits),
                                                  block.ne(chunk, 0)));
          Values keys = block.buildIf(isStale, carried.drop_front(Keys), [&] {
            return buildLoads(block.ib.add(run.first, block.toIndex(chunk)),
                              block.sub(count, chunk), width);
          });
          keys = block.buildIf(block.bitOr(isFirst, hasChunks), keys,
                               [&] { return buildKeys(keys, width); });
          block.buildIf(isCounting,
                        [&] { buildCounts(keys, width, low, finer); });
          Values result = carried.take_front(Keys);
          result = block.buildIf(isSettled, result, [&] {
            Value high =
                block.add(low, block.sub(block.shiftLeft(1, shift), 1));
            Value candidates = buildMarks(keys, width, high);
            Value isTied = block.eq(state[Stage], Tied);
            Value below = block.buildIf(isTied, candidates, [&] {
              Value marks = buildMarks(keys, width, block.sub(low, 1));
              return Values{block.select(block.eq(low, 0), 0, marks)};
            })[0];
            Progress progress = buildRanks(
                below, candidates, width, {result[Rank], result[Need]},
                [&](Value rank, Value offset) {
                  // Only a bad table could make a slot past the run win.
                  keep(rank, block.min(block.add(chunk, offset),
                                       block.sub(count, 1)));
                });
            Values ranked = result;
            ranked[Rank] = progress.rank;
            ranked[Need] = progress.need;
            return ranked;
          });
          result.append(keys);
          return result;
        });

    next[IsDone] = state[Stage];
    return block.buildIf(isCounting, next, [&] {
      onTick(block.add(state[Ticks], 1));
      Values bin = buildSearch(state[Need]);
      Values narrowed = next;
      narrowed[Ticks] = block.add(state[Ticks], 2);
      onTick(narrowed[Ticks]);
      narrowed[Low] = block.add(low, block.shiftLeft(bin[0], finer));
      narrowed[Shift] = finer;
      narrowed[Need] = bin[1];
      narrowed[Stage] =
          block.select(block.eq(bin[1], bin[2]), Whole,
                       block.select(block.eq(finer, 0), Tied, Counting));
      return narrowed;
    });
  };

  Values start(Keys, block.get(0));
  start.append(run.bits);
  start[Shift] = block.get(kKeyBits);
  start[Need] = need;
  return block.buildWhile(
      start, [&](ValueRange state) { return block.eq(state[IsDone], 0); },
      buildPass)[Ticks];
}
