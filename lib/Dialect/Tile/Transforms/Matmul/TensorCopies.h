//===- TensorCopies.h - Fills and saves that go by TMA --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_TENSORCOPIES_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_TENSORCOPIES_H

#include "CacheHints.h"

namespace mlir::vortex::tile {

/// How TMA carries out a fill. In what it builds, `mapping` gives the fill's
/// offsets, and `rank` is the block's place in its cluster.
class TensorLoad {
public:
  /// Builds the tensor maps, before the kernel.
  TensorLoad(FillStageOp fill, const StageGroup &group,
             const MatmulConfig &config, const CacheHints &hints);

  /// What lands in a slot. That includes what other blocks send, and the zeros
  /// past an edge.
  Value buildBytes(ImplicitLocOpBuilder &b, const IRMapping &mapping);
  int64_t getMostBytes() const { return lines * sharers * getLineBytes(); }

  void buildMapPrefetches(ImplicitLocOpBuilder &b) const;
  /// Starts to fill `slot`, and has its barrier in `full` count the bytes.
  void build(ImplicitLocOpBuilder &b, const IRMapping &mapping, Value rank,
             Value slot, Value full);
  /// Asks only that L2 fetch the same bytes.
  void buildPrefetch(ImplicitLocOpBuilder &b, const IRMapping &mapping,
                     Value rank);

private:
  int64_t getLineBytes() const {
    return ring.getPanels() * ring.getPanelBytes();
  }
  /// Gives `inside` for a tile that `map` loads, and `atEdge` for the others.
  Value buildChoice(ImplicitLocOpBuilder &b, const IRMapping &mapping,
                    Value inside, Value atEdge);
  /// Which of the sharers a block is.
  Value buildShare(ImplicitLocOpBuilder &b, Value rank) const;
  SmallVector<Value> buildCoordinates(ImplicitLocOpBuilder &b,
                                      const IRMapping &mapping, int64_t panel,
                                      Value line);

  FillStageOp fill;
  StageRing ring;
  /// TMA writes zeros far more slowly than data. So the tile at the matrix's
  /// lower edge is loaded by a map with a shorter box. A map that no tile needs
  /// is null.
  Value map, edgeMap;
  /// The lines in a whole box.
  int64_t lines;
  /// With an `edgeMap`, the lines in its box and in the matrix.
  Value edgeLines, height;
  /// How many blocks need this tile, and how far apart their ranks are. Each
  /// loads one box of every panel for all of them.
  int64_t sharers, stride;
  bool evictsFirst;
};

/// Has the result of a kernel with a config leave through shared memory, if its
/// type and width allow. `warp` is one of the block's `warps` that save. The
/// last of it has left by `end`.
void stageSave(KernelOp kernel, Value warp, int64_t warps, Operation *end,
               const CacheHints &hints);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_TENSORCOPIES_H
