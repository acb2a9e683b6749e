//===- DenseStorage.h - Elements in the types that buffers hold -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_DENSE_DENSESTORAGE_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_DENSE_DENSESTORAGE_H

#include "mlir/IR/Builders.h"

namespace mlir::vortex::tile {

/// The type in which a temporary keeps elements of `type`: an integer, for an
/// `i1` or `f64` say, and otherwise `type` itself.
Type getStorageType(Type type);

/// Reports a tensor that no temporary can hold.
LogicalResult checkStorable(Value tensor);

/// Converts an element to its storage type, or back.
Value convertStored(ImplicitLocOpBuilder &b, Value element, Type type);

/// The same elements in their storage type.
DenseElementsAttr getStoredElements(DenseElementsAttr elements);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_DENSE_DENSESTORAGE_H
