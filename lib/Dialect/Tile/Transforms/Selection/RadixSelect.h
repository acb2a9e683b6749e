//===- RadixSelect.h - Finds the best scores of one row -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_RADIXSELECT_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_RADIXSELECT_H

#include "BlockBuilder.h"

namespace mlir::vortex::tile {

/// Loads the bits of a score into a word.
Value buildScoreBits(BlockBuilder &block, Value scores, Value position);

/// Turns those bits into a *key*, of which the smaller is the better.
Value buildScoreKey(BlockBuilder &block, Value scores, Value bits);

/// Builds an exact selection among a run of scores, by a whole block.
///
/// Each round counts the keys by their next digit, and narrows a range to the
/// bin that holds the last key to keep. That ends once the whole bin is kept,
/// or its keys are equal. A last pass ranks what is kept. A *chunk* of keys
/// stays in registers; a longer run is read again in each pass, so nothing can
/// overflow.
class RadixSelect {
public:
  /// What each thread holds.
  struct Shape {
    /// At most 32.
    int64_t keys = 16;
    int64_t bins = 4;
  };

  /// The memory that a block of `threads` on a GPU needs, at most.
  static int64_t countBytes(int64_t threads, Shape shape, int64_t most);

  /// Builds what is needed once for all rows, none of which keeps over `most`.
  /// A barrier must follow.
  RadixSelect(BlockBuilder &block, Value scores, Shape shape, int64_t most);

  /// The `count` scores from index `first` on, whose loads have started.
  struct Run {
    Value first, count, width;
    BlockBuilder::Values bits;
  };

  /// Starts to load a run, and uses none of it yet.
  Run buildStart(Value first, Value count);

  /// Selects `need` of the run's scores, where `0 < need < count`. `keep`
  /// builds what a thread does with one of them, given its rank in position
  /// order, and its distance from `first`. `onTick` builds what is done twice
  /// in each round, with numbers that count from one. Gives the last of those.
  Value build(const Run &run, Value need,
              function_ref<void(Value rank, Value offset)> keep,
              function_ref<void(Value tick)> onTick);

private:
  using Values = BlockBuilder::Values;

  /// How many keys are kept so far, and how many more from the last range.
  struct Progress {
    Value rank, need;
  };

  void clearBins();
  Values updateSlots(Value width, ValueRange state,
                     function_ref<void(int64_t slot, Values &state)> update);
  Value buildWidth(Value count);
  Values buildLoads(Value first, Value count, Value width);
  Values buildKeys(ValueRange bits, Value width);
  void buildCounts(ValueRange keys, Value width, Value low, Value shift);
  Values buildSearch(Value need);
  Value buildMarks(ValueRange keys, Value width, Value high);
  Progress buildRanks(Value below, Value candidates, Value width,
                      Progress progress, function_ref<void(Value, Value)> keep);

  BlockBuilder &block;
  ImplicitLocOpBuilder &b;
  Value scores;
  /// A thread has `slots` for keys, and a run uses the first `width`: a power
  /// of two. A warp's keys are consecutive, and its lanes take turns.
  int64_t slots, binsPerThread, numBins;
  /// The block's memory.
  Value bins, found, scratch, list;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_RADIXSELECT_H
