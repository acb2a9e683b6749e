//===- FoldMerge.h - Merging the parts of a row's fold --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_FOLDMERGE_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_FOLDMERGE_H

#include "vortex/Dialect/Tile/IR/FoldOps.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"

namespace mlir::vortex::tile {

/// How the rows of a table, laid end to end, are shared between teams of
/// workers. A team takes one stretch, and its members each take some of the
/// state's elements.
struct WorkLine {
  TableOpInterface table;
  /// What lies between one row and the next.
  int64_t gap;
  /// The length of a team's stretch.
  Value share;
  /// Builds the last row that starts at or before a point.
  function_ref<Value(Value)> findRow;
};

/// Builds the code that turns the teams' partial states into a fold's outputs,
/// within the same launch.
///
/// A block first merges the states of its own teams. If other blocks have a
/// part of the row too, it publishes the result and counts itself in, and
/// whichever block arrives last merges them all, in row order. No block waits
/// for another.
class FoldMerger {
public:
  /// Call this once the kernel may read memory.
  FoldMerger(ImplicitLocOpBuilder &b, KernelOp kernel, const Schedule &schedule,
             FoldOp fold, int64_t team, Value lane);

  /// Builds the slot in which team number `team` leaves its state for `row`.
  Value buildSlot(Value team, Value row);

  /// Builds the merge, and takes from the fold what that needed.
  void run(const WorkLine &line);

private:
  /// For each of a lane's elements, the value of each part of the state.
  using States = SmallVector<SmallVector<Value, 3>, 4>;

  SmallVector<Value> locateWord(Value worker, IndexBuilder::Operand word) {
    return {worker, ib.get(0), ib.get(word)};
  }
  SmallVector<Value> inlineRegion(Region &region, ValueRange arguments);
  SmallVector<Value> buildIndices(Value buffer, Value tile, Value first,
                                  int64_t element);
  States buildLoad(Value slot, Value first);
  States buildMerge(const States &left, const States &right);
  States buildMergeLoop(Value count, int64_t batch, Value first,
                        function_ref<Value(Value)> getSlot);
  void buildStore(ValueRange buffers, Value tile, Value first,
                  const States &values);
  void buildFinish(const States &states, Value row, Value first);
  void forEachPiece(Value firstChunk, function_ref<void(Value)> build);
  Value buildArrival(Value firstBlock);
  void buildRow(const WorkLine &line, Value row, Value firstChunk);

  ImplicitLocOpBuilder &b;
  IndexBuilder ib;
  KernelOp kernel;
  const Schedule &schedule;
  FoldOp fold;
  int64_t teamsPerBlock;
  int64_t numElements;
  /// How many neighbouring elements a lane merges. A warp's make up a chunk.
  int64_t width;
  Value lane, warp, block, numBlocks;
  Value counters, parity;
  SmallVector<Value, 3> identity;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_FOLDMERGE_H
