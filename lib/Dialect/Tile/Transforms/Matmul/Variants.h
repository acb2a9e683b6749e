//===- Variants.h - Several kernels for a matmul whose M is dynamic -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_VARIANTS_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_VARIANTS_H

#include "MatmulConfig.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"

namespace mlir::vortex::tile {

/// On a staged kernel, a bound that the host keeps its dynamic M within.
constexpr StringLiteral kMostRowsAttrName = "tile.most_rows";

/// A config, for the rows that an earlier variant does not take.
struct MatmulVariant {
  /// The most rows. It is dynamic in the last variant, which takes any number.
  int64_t mostRows;
  MatmulConfig config;
};

/// Completes `given` for each range of M that deserves a config of its own, in
/// rising order. Reports a config that breaks a rule.
FailureOr<SmallVector<MatmulVariant>>
chooseVariants(MatmulConfigAttr given, const MatmulProblem &problem,
               const Target &target, Location loc);

/// Replaces `kernel` by a copy for each variant, of which the host runs the one
/// that takes the rows of the saved matrix.
SmallVector<KernelOp> buildVariants(KernelOp kernel,
                                    ArrayRef<MatmulVariant> variants);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_VARIANTS_H
