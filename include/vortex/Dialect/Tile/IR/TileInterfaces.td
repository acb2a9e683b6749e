//===- TileInterfaces.td - Interfaces of the tile dialect -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_TILEINTERFACES_TD
#define VORTEX_DIALECT_TILE_IR_TILEINTERFACES_TD

include "mlir/IR/OpBase.td"

class Tile_OpInterface<string name> : OpInterface<name> {
  let cppNamespace = "::mlir::vortex::tile";
}

def Tile_TableOpInterface : Tile_OpInterface<"TableOpInterface"> {
  let description = [{
    An op that defines a page table, and builds the scalar code that reads it.
    The pages of all rows are numbered by one run of *positions*, which index
    ragged values. The code stays inside its buffers whatever they hold.
  }];
  let methods = [
    InterfaceMethod<"Builds the number of rows. Reads no device memory.",
      "::mlir::Value", "buildNumRows",
      (ins "::mlir::ImplicitLocOpBuilder &":$b)>,
    InterfaceMethod<"Builds a bound on positions. Reads no device memory.",
      "::mlir::Value", "buildCapacity",
      (ins "::mlir::ImplicitLocOpBuilder &":$b), "",
      "return $_op.buildNumRows(b);">,
    InterfaceMethod<"Whether row r holds position r or nothing.",
      "bool", "hasOnePositionPerRow", (ins), "", "return true;">,
    InterfaceMethod<"Builds a row's first position. `row` may be one too many.",
      "::mlir::Value", "buildRowBegin",
      (ins "::mlir::ImplicitLocOpBuilder &":$b, "::mlir::Value":$row), "",
      "return row;">,
    InterfaceMethod<"Builds a row's end. The row is empty unless it is greater.",
      "::mlir::Value", "buildRowEnd",
      (ins "::mlir::ImplicitLocOpBuilder &":$b, "::mlir::Value":$row)>,
    InterfaceMethod<"The type of a page id, which is signed.",
      "::mlir::Type", "getPageIdType">,
    InterfaceMethod<"Builds the page id at a position that `row` holds.",
      "::mlir::Value", "buildPageId",
      (ins "::mlir::ImplicitLocOpBuilder &":$b, "::mlir::Value":$row,
           "::mlir::Value":$position)>,
    InterfaceMethod<"Builds the number of used lines in a row's last page.",
      "::mlir::Value", "buildLastPageLen",
      (ins "::mlir::ImplicitLocOpBuilder &":$b, "::mlir::Value":$row)>,
    InterfaceMethod<[{
        Builds code that reports what is wrong with a row. `poolTiles` is the
        size of the smallest pool that the table addresses, or null.
      }],
      "void", "buildRowCheck",
      (ins "::mlir::ImplicitLocOpBuilder &":$b, "::mlir::Value":$row,
           "::mlir::Value":$poolTiles)>,
  ];
}

def Tile_TransferOpInterface : Tile_OpInterface<"TransferOpInterface"> {
  let description = [{
    An op that moves one step's vector to or from a buffer of tiles.
  }];
  let methods = [
    InterfaceMethod<"How the tile numbers came about.",
      "::mlir::vortex::Format", "getFormat">,
    InterfaceMethod<"The buffer.",
      "::mlir::TypedValue<::mlir::MemRefType>", "getBuffer">,
    InterfaceMethod<"One tile number, or a vector with one for each page.",
      "::mlir::Value", "getTiles">,
    InterfaceMethod<"How many of the pages count; null for a single tile.",
      "::mlir::TypedValue<::mlir::IndexType>", "getLive">,
    InterfaceMethod<"Where the vector starts on each axis of the tile.",
      "::mlir::Operation::operand_range", "getOffsets">,
    InterfaceMethod<"The shape that a tile is seen in; empty for its own.",
      "::llvm::ArrayRef<int64_t>", "getView">,
    InterfaceMethod<"The type of the vector that is moved.",
      "::mlir::VectorType", "getVectorType">,
  ];
}

#endif // VORTEX_DIALECT_TILE_IR_TILEINTERFACES_TD
