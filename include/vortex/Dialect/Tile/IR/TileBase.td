//===- TileBase.td - What the tile dialect's ops share --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_TILEBASE_TD
#define VORTEX_DIALECT_TILE_IR_TILEBASE_TD

include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "mlir/Interfaces/TilingInterface.td"
include "vortex/Dialect/Tile/IR/TileAttrs.td"
include "vortex/Dialect/Tile/IR/TileInterfaces.td"
include "vortex/Dialect/Vortex/IR/VortexAttrs.td"
include "vortex/Dialect/Vortex/IR/VortexTypes.td"

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

def Tile_Count
    : ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<2147483647>]>;

def Tile_Buffer : Type<CPred<"::mlir::vortex::tile::isTileBuffer($_self)">,
    "buffer of tiles", "::mlir::MemRefType">;

#endif // VORTEX_DIALECT_TILE_IR_TILEBASE_TD
