//===- Contraction.h - Contractions and the tensor cores ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_UTILS_CONTRACTION_H
#define VORTEX_DIALECT_TILE_UTILS_CONTRACTION_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "vortex/Dialect/Tile/Utils/Layout.h"

namespace mlir::vortex::tile {

/// Whether `op` adds products of its two inputs, widened to `f32`, to its
/// output, and does nothing else. Its inputs of `f32` may all be rounded to
/// `tf32` first.
bool isSumOfProducts(linalg::LinalgOp op);

/// Whether a sum of products does round them.
bool roundsToTF32(linalg::LinalgOp op);

/// The same for signed integers, widened to `i32`.
bool isSumOfIntegerProducts(linalg::LinalgOp op);

/// The 16-bit type that holds both inputs of a sum of products exactly, or
/// null.
Type getMmaOperandType(linalg::LinalgOp op);

/// The loops of a contraction, by role.
struct ContractionLoops {
  /// Fails unless exactly one loop is summed, and both inputs have it.
  static std::optional<ContractionLoops> get(ArrayRef<AffineMap> maps);

  /// For each input, the loops that the other lacks.
  std::array<SmallVector<unsigned, 2>, 2> free;
  unsigned summed;
};

/// The loops that make a contraction a product of matrices. Of the loops that
/// only one input has, `m` and `n` are each input's innermost in the result,
/// and `n` is the inner of the two.
struct MatrixLoops {
  /// Loops of size 1 do not count, so this fails if an input is a single line.
  static std::optional<MatrixLoops> get(ArrayRef<AffineMap> maps,
                                        ArrayRef<int64_t> sizes);

  unsigned m, n, k;
  /// Which of the two inputs has `n`.
  unsigned inputN;
};

/// How a contraction is cut into m16n8k16 instructions.
struct MmaPlan {
  static constexpr int64_t kM = 16, kN = 8, kK = 16;

  /// Fails if the loops' `sizes` do not hold a whole instruction.
  static std::optional<MmaPlan> get(ArrayRef<AffineMap> maps,
                                    ArrayRef<int64_t> sizes);

  enum class Operand { A, B, Accumulator };

  /// The layout of an operand, with an entry for each loop. A and B order the
  /// summed axis alike, in runs of `run`, which is all that a sum needs. So a
  /// lane's fragments are whole wide loads, with no `ldmatrix`.
  Layout getLoopLayout(Operand operand, ArrayRef<int64_t> sizes,
                       int64_t run) const;

  /// Which of the two inputs is the instruction's A.
  unsigned inputA;
  /// These loops together make up M.
  SmallVector<unsigned, 2> m;
  unsigned n;
  unsigned k;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_DIALECT_TILE_UTILS_CONTRACTION_H
