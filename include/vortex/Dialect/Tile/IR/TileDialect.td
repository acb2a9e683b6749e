//===- TileDialect.td - The tile dialect ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_TILEDIALECT_TD
#define VORTEX_DIALECT_TILE_IR_TILEDIALECT_TD

include "mlir/IR/DialectBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::mlir::vortex::tile";
  let summary = "How pages are addressed, tiled and staged";
  let description = [{
    The internal dialect of levels 2 to 5. It holds no arithmetic, which is
    `linalg` or `vector`. Memory stays `memref`, only tiles are tensors, and all
    masking lives in the ops that read and write memory.

    This dialect may change between releases.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect",
    "::mlir::vortex::VortexDialect",
  ];
  let useDefaultAttributePrinterParser = 1;
}

#endif // VORTEX_DIALECT_TILE_IR_TILEDIALECT_TD
