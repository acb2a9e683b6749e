//===- Simd.h - Vector arithmetic for the CPU -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_LANES_SIMD_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_LANES_SIMD_H

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::vortex::tile {

/// The most elements of a piece: one or two registers of `f32`.
constexpr int64_t kPieceWidth = 16;

inline Value buildZeros(ImplicitLocOpBuilder &b, Type type) {
  return arith::ConstantOp::create(b, cast<TypedAttr>(b.getZeroAttr(type)));
}

/// Extracts `width` elements along the last axis, from `position` on.
inline Value extractPiece(ImplicitLocOpBuilder &b, Value vector,
                          ArrayRef<int64_t> position, int64_t width) {
  if (position.empty())
    return b.createOrFold<vector::ShapeCastOp>(
        VectorType::get(1, getElementTypeOrSelf(vector)), vector);
  Value line = b.createOrFold<vector::ExtractOp>(vector, position.drop_back());
  return b.createOrFold<vector::ExtractStridedSliceOp>(
      line, position.take_back(), ArrayRef(width), ArrayRef<int64_t>(1));
}

inline Value insertPiece(ImplicitLocOpBuilder &b, Value piece, Value vector,
                         ArrayRef<int64_t> position) {
  if (position.empty())
    return b.createOrFold<vector::ShapeCastOp>(vector.getType(), piece);
  return b.createOrFold<vector::InsertStridedSliceOp>(piece, vector, position,
                                                      ArrayRef<int64_t>(1));
}

/// Builds the result of `op` from pieces of its last axis, in an order that
/// keeps the work in vector registers.
Value buildSimdReduction(ImplicitLocOpBuilder &b,
                         vector::MultiDimReductionOp op);

/// Builds `lhs * rhs + sum`, on vectors of floats or integers.
inline Value buildMultiplyAdd(ImplicitLocOpBuilder &b, Value lhs, Value rhs,
                              Value sum) {
  if (isa<FloatType>(getElementTypeOrSelf(sum)))
    return vector::FMAOp::create(b, lhs, rhs, sum);
  return arith::AddIOp::create(b, arith::MulIOp::create(b, lhs, rhs), sum);
}

/// Transposes a contraction's operand, which `map` indexes, so that its last
/// axes follow `loops`.
inline Value buildInLoopOrder(ImplicitLocOpBuilder &b, Value operand,
                              AffineMap map, ArrayRef<unsigned> loops) {
  auto getRank = [&](int64_t axis) {
    const unsigned *found = llvm::find(loops, map.getDimPosition(axis));
    return std::pair(found == loops.end() ? -1 : found - loops.begin(), axis);
  };
  auto order = llvm::to_vector(llvm::seq<int64_t>(map.getNumResults()));
  llvm::sort(order,
             [&](int64_t x, int64_t y) { return getRank(x) < getRank(y); });
  return b.createOrFold<vector::TransposeOp>(operand, order);
}

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_LANES_SIMD_H
