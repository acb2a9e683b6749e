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

#endif // VORTEX_DIALECT_TILE_IR_TILEDIALECT_H
