//===- ClusterMerge.h - Merging a row's fold in shared memory -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_TILES_CLUSTERMERGE_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_TILES_CLUSTERMERGE_H

#include "FoldStates.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"

namespace mlir::vortex::tile {

/// Builds the code that turns the teams' states into a fold's outputs, in a
/// kernel with `row_blocks`.
///
/// A block merges its own teams' states. In a cluster, each block then finishes
/// a slice of the elements, for which every block sends it a piece. A cluster's
/// barrier would fence all of memory, so the bytes themselves are counted in.
class ClusterMerger : FoldStates {
public:
  /// The shared memory that a block of so many `teams` needs, at most.
  static int64_t countBytes(FoldOp fold, const Target &target, int64_t teams);

  /// Gives the fold partials in shared memory, and prepares the exchange. This
  /// must come early in the kernel, since the other blocks wait for it.
  ClusterMerger(ImplicitLocOpBuilder &b, KernelOp kernel,
                const Schedule &schedule, FoldOp fold, int64_t teams,
                const RowPlace &place, Value lane);

  /// Merges the states of the block's first `busyTeams`, and takes from the
  /// fold what that needed.
  void finish(Value busyTeams);

private:
  void prepareExchange();
  void buildExpect();
  Value locate(int64_t word, Value sender, Value piece);
  void buildSend(ValueRange words, Value piece);
  void buildReceive();

  KernelOp kernel;
  RowPlace place;
  int64_t warps, teams;
  Value warp, thread;
  /// These are null if no launch has clusters.
  Value isCluster, inbox, arrival;
  /// A slice has `2^sliceBits` pieces, of which this block's has `ownPieces`.
  Value sliceBits, ownPieces;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_TILES_CLUSTERMERGE_H
