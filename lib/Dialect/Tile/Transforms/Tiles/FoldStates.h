//===- FoldStates.h - Scalar code on the states of a fold -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_TILES_FOLDSTATES_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_TILES_FOLDSTATES_H

#include "vortex/Dialect/Tile/IR/FoldOps.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Target/Target.h"

namespace mlir::vortex::tile {

/// Loads, merges and finishes the states in a fold's partials. A lane works on
/// a *piece* of neighbouring elements, and a warp's pieces make up a *chunk*.
class FoldStates {
public:
  /// The elements of a piece: one, if there are lanes enough.
  static int64_t getWidth(FoldOp fold, const Target &target);

protected:
  /// For each element of a piece, the value of each part of the state.
  using States = SmallVector<SmallVector<Value, 3>, 4>;

  /// Loads the flat piece of state `done + i` among those that are merged.
  using LoadFn = function_ref<SmallVector<Value>(Value done, int64_t i)>;

  /// How many states a lane loads at once.
  static constexpr int64_t kBatch = 8;

  FoldStates(ImplicitLocOpBuilder &b, const Target &target, FoldOp fold,
             Value lane);

  /// A part that is broadcast is listed once, so that its arithmetic is shared.
  SmallVector<Value> flatten(const States &states);
  /// Loads the flat piece that starts at element `first`.
  SmallVector<Value> buildLoad(Value slot, Value first);
  /// Gives the identity unless `isPresent`.
  States buildIfPresent(Value isPresent,
                        function_ref<SmallVector<Value>()> load);
  /// Merges the next `batch` states, or the `left` that there are. They are
  /// loaded together, and joined in a tree.
  States buildMergeBatch(Value left, Value done, int64_t batch, LoadFn load);
  /// Merges `count` states, a batch at a time.
  States buildMergeLoop(Value count, int64_t batch, LoadFn load);
  void buildStore(ValueRange buffers, Value tile, Value first,
                  const States &values);
  void buildFinish(const States &states, Value row, Value first);
  /// Calls `build` with the first element of this lane's piece of every
  /// `stride`-th chunk.
  void forEachPiece(Value firstChunk, int64_t stride,
                    function_ref<void(Value)> build);
  /// Leaves a fold that only writes its state.
  void clearRegions();

  ImplicitLocOpBuilder &b;
  IndexBuilder ib;
  FoldOp fold;
  const int64_t lanes, numElements, width;
  Value lane;

private:
  SmallVector<Value> inlineRegion(Region &region, ValueRange arguments);
  SmallVector<Value> buildIndices(Value buffer, Value tile, Value first,
                                  int64_t element);
  int64_t countOwn(Value buffer) const;
  States unflatten(ValueRange flat);
  States buildMerge(const States &left, const States &right);

  SmallVector<Value, 3> identity;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_TILES_FOLDSTATES_H
