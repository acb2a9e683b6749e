//===- TileDialect.h - The tile dialect and its attributes ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_TILEDIALECT_H
#define VORTEX_DIALECT_TILE_IR_TILEDIALECT_H

#include "mlir/IR/Dialect.h"
#include "mlir/IR/DialectImplementation.h"
#include "vortex/Dialect/Vortex/IR/VortexAttrs.h"
#include "vortex/Dialect/Vortex/IR/VortexTypes.h"
#include "vortex/Runtime/ABI.h"

#include "vortex/Dialect/Tile/IR/TileDialect.h.inc"
#include "vortex/Dialect/Tile/IR/TileEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "vortex/Dialect/Tile/IR/TileAttrs.h.inc"

namespace mlir::vortex::tile {

/// Marks an asynchronous copy or TMA load of data that is read once, and should
/// be the first to leave the L2 cache. It is only a hint.
constexpr StringLiteral kEvictFirstAttrName = "tile.evict_first";

/// On a kernel with a ring, or on any op of a kernel, limits the registers of
/// each lane. It ends up in the body, since outlining keeps no attribute of a
/// launch.
constexpr StringLiteral kMaxRegistersAttrName = "tile.max_registers";

/// Marks a kernel over pages whose schedule came, at least in part, from the
/// program or from a tuning file.
constexpr StringLiteral kGivenScheduleAttrName = "tile.given_schedule";

/// Marks a tensor map of `f32` whose loads round to the nearest even `tf32`.
constexpr StringLiteral kRoundsToTF32AttrName = "tile.rounds_to_tf32";

} // namespace mlir::vortex::tile

namespace mlir::vortex::tile {
/// Whether a dense buffer can hold elements of this type.
bool isStorable(Type element);

/// Whether an `abi::Expression` can hold `size`.
bool isFormula(AffineExpr size);

/// Returns the axes of a dense parameter or scratch as the runtime takes them,
/// but for their formulas. A scalar counts as one dynamic axis.
SmallVector<::vortex::abi::Dimension> getDimensions(Type type,
                                                    AffineMapAttr shape);
} // namespace mlir::vortex::tile

#endif // VORTEX_DIALECT_TILE_IR_TILEDIALECT_H
