//===- TileOps.h - Ops of the tile dialect --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_TILEOPS_H
#define VORTEX_DIALECT_TILE_IR_TILEOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Interfaces/TilingInterface.h"
#include "vortex/Dialect/Tile/IR/TileBuffer.h"
#include "vortex/Dialect/Tile/IR/TileDialect.h"

#include "vortex/Dialect/Tile/IR/TileInterfaces.h.inc"

#define GET_OP_CLASSES
#include "vortex/Dialect/Tile/IR/TileOps.h.inc"

#endif // VORTEX_DIALECT_TILE_IR_TILEOPS_H
