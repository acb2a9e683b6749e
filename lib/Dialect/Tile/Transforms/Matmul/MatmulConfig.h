//===- MatmulConfig.h - How a matmul is cut over blocks and warps ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_MATMULCONFIG_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_MATMULCONFIG_H

#include "vortex/Dialect/Tile/Utils/MatmulTypes.h"
#include "vortex/Dialect/Vortex/IR/VortexAttrs.h"
#include "vortex/Target/Target.h"

namespace mlir::vortex::tile {

/// Sizes along M, N and K.
struct MatmulSizes {
  int64_t m = 0, n = 0, k = 0;
};

/// What a size is taken to be when a config is chosen.
inline int64_t assumeSize(int64_t size) {
  return ShapedType::isDynamic(size) ? 2048 : size;
}

/// What the choice of a config depends on.
struct MatmulProblem {
  /// Whether the right stage is K x N. If B is and this is not, B is repacked.
  bool stagesKByN(bool wgmma) const;

  /// The batch and any of the sizes may be dynamic.
  int64_t batch;
  MatmulSizes sizes;
  MatmulTypes types;
  bool transposeB;
  bool canSplitK;
  /// Zero, or how many columns a warp must hold to run the epilogue.
  int64_t groupColumns = 0;
  /// Whether the epilogue's addresses leave a warp registers for few sums.
  bool isCrowded = false;
  /// If one config serves many M, a sample of them.
  ArrayRef<int64_t> likelyRows = {};
};

class KernelOp;

/// Describes the matmul of a kernel that takes a config.
std::optional<MatmulProblem> findMatmulProblem(KernelOp kernel);

/// A complete `#vortex.matmul_config`.
struct MatmulConfig {
  static constexpr int64_t kWarpgroupWarps = 4;
  static constexpr int64_t kWarpgroupRows = 64;
  /// The barriers, padded to the alignment of the rings.
  static constexpr int64_t kBarrierBytes = 1024;
  /// Each warp that saves through shared memory has two slots of 16 lines of
  /// 128 bytes.
  static constexpr int64_t kSaveBytesPerWarp = 4096;
  /// What a block prefetches of B. TMA is busy with a prefetch as with a load,
  /// so a longer one delays the first stages.
  static constexpr int64_t kPrefetchBytes = 32768;

  /// Fills in what `given`, which may be null, leaves open, and reports the
  /// first rule that the result breaks.
  static FailureOr<MatmulConfig> complete(MatmulConfigAttr given,
                                          const MatmulProblem &problem,
                                          const Target &target, Location loc);
  /// The valid configs that the cost model cannot rule out, best first.
  static SmallVector<MatmulConfig, 0>
  listPromising(const MatmulProblem &problem, const Target &target);
  /// Gives nothing unless every field is set.
  static std::optional<MatmulConfig> get(MatmulConfigAttr attr);
  /// A field that `attr` leaves out is zero.
  static MatmulConfig getPartial(MatmulConfigAttr attr);
  MatmulConfigAttr toAttr(MLIRContext *context) const;

  /// Whether the epilogue needs a second kernel, although K is not split.
  bool missesGroups(const MatmulProblem &problem) const {
    return partitions == 1 && problem.groupColumns != 0 &&
           warp.n != problem.groupColumns;
  }
  bool usesWgmma() const { return mma.m == kWarpgroupRows; }
  bool usesTf32() const { return mma.k == 8; }
  /// The part of the result that one warp holds.
  MatmulSizes getWarpPart() const {
    return {warp.m / (usesWgmma() ? kWarpgroupWarps : 1), warp.n, warp.k};
  }
  int64_t getNumMathWarps() const {
    return block.m / getWarpPart().m * (block.n / warp.n);
  }
  /// With wgmma, one more warpgroup loads.
  int64_t getNumWarps() const {
    return getNumMathWarps() + (usesWgmma() ? kWarpgroupWarps : 0);
  }
  int64_t getClusterSize() const { return clusterM * clusterN; }
  int64_t getStageBytes(const MatmulTypes &types) const;
  int64_t getSharedBytes(const MatmulTypes &types) const;

  MatmulSizes block;
  /// With wgmma, a warpgroup's tile.
  MatmulSizes warp;
  MatmulSizes mma;
  int64_t stages = 0;
  int64_t tileOrder = 0;
  int64_t partitions = 0;
  /// How many blocks down and across load their common operands only once.
  int64_t clusterM = 1, clusterN = 1;
  /// Not part of the attribute: it follows from the rest and the chip.
  int64_t blocksPerProcessor = 1;
};

/// The instruction that a back end has for `types`, in a block of `columns`.
MatmulSizes getInstruction(const MatmulTypes &types, bool wgmma,
                           int64_t columns);

/// The least K of a block that a back end takes for `types`.
int64_t getShortestStage(const MatmulTypes &types, bool wgmma);

/// Says which rule `config` breaks, or gives an empty string.
std::string findFault(const MatmulConfig &config, const MatmulProblem &problem,
                      const Target &target);

/// About how many tiles of `block` the result has.
double countTiles(const MatmulProblem &problem, MatmulSizes block);

/// Estimates the cycles of the busiest multiprocessor.
double estimateCycles(const MatmulConfig &config, const MatmulProblem &problem,
                      const Target &target);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_MATMULCONFIG_H
