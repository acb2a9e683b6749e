//===- MatmulTypes.h - The types that a matmul multiplies in --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_UTILS_MATMULTYPES_H
#define VORTEX_DIALECT_TILE_UTILS_MATMULTYPES_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::vortex::tile {

/// A type attribute of a contraction. It promises that both factors are exact
/// in that type, and asks that they be multiplied as such.
constexpr StringLiteral kStageTypeAttrName = "tile.stage_type";

/// The element types of a staged matmul.
struct MatmulTypes {
  /// `op` is a sum of products. Fails if no instruction takes its inputs.
  static std::optional<MatmulTypes> get(linalg::LinalgOp op);

  /// Whether the products are exact `f32` ones, which no tensor core has.
  bool usesFma() const { return factor.isF32(); }
  bool isFp8() const { return factor.isFloat(8); }
  /// Whether an input of 8 bits is multiplied as one of 16.
  bool widensBytes() const {
    return factor.getIntOrFloatBitWidth() == 16 &&
           (lhs != factor || rhs != factor);
  }

  /// The type in which shared memory holds `input`, which is `lhs` or `rhs`.
  /// `mma.sync` widens bytes in registers; `wgmma` reads the stage as it is.
  Type getStaged(Type input, bool wgmma) const;
  int64_t getStagedBytes(Type input, bool wgmma) const {
    return getStaged(input, wgmma).getIntOrFloatBitWidth() / 8;
  }
  int64_t getNarrowestBytes(bool wgmma) const {
    return std::min(getStagedBytes(lhs, wgmma), getStagedBytes(rhs, wgmma));
  }
  /// The K of one instruction.
  int64_t getMmaDepth(bool wgmma) const;

  /// The inputs, as they lie in memory.
  Type lhs, rhs;
  /// What the multiplier takes. An fp8 type stands for any mix of the two.
  Type factor;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_DIALECT_TILE_UTILS_MATMULTYPES_H
