//===- Identity.h - The element that a reduction ignores ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_UTILS_IDENTITY_H
#define VORTEX_DIALECT_TILE_UTILS_IDENTITY_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/Operation.h"

namespace mlir::vortex::tile {

/// As `arith::getNeutralElement`, which is wrong for `index`, and for floats
/// that have no infinity.
std::optional<TypedAttr> getIdentity(Operation *combiner);

} // namespace mlir::vortex::tile

#endif // VORTEX_DIALECT_TILE_UTILS_IDENTITY_H
