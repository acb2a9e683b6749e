//===- TF32.h - Rounding to tf32 ------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_UTILS_TF32_H
#define VORTEX_DIALECT_TILE_UTILS_TF32_H

#include "mlir/IR/Builders.h"

namespace mlir::vortex::tile {

/// Rounds an `f32`, or a vector of them, to the nearest even `tf32`, which
/// stays in an `f32`. Upstream lowers no `arith.truncf` to that type, so this
/// works on the bits.
Value buildTF32Rounding(ImplicitLocOpBuilder &b, Value value);

/// The operand of such a rounding, or null if `rounded` is no result of one.
Value matchTF32Rounding(Value rounded);

} // namespace mlir::vortex::tile

#endif // VORTEX_DIALECT_TILE_UTILS_TF32_H
