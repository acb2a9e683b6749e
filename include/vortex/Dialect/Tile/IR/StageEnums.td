//===- StageEnums.td - Enums of the ops on stages -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_STAGEENUMS_TD
#define VORTEX_DIALECT_TILE_IR_STAGEENUMS_TD

include "mlir/IR/EnumAttr.td"

def Tile_StageEvent : I32EnumAttr<"StageEvent", "a point in a stage matmul", [
  I32EnumAttrCase<"Begin", 0, "begin">,
  I32EnumAttrCase<"LeftLoaded", 1, "left_loaded">,
  I32EnumAttrCase<"RightLoaded", 2, "right_loaded">,
  I32EnumAttrCase<"MatmulDone", 3, "matmul_done">,
  I32EnumAttrCase<"Finish", 4, "finish">,
]> {
  let cppNamespace = "::mlir::vortex::tile";
}

#endif // VORTEX_DIALECT_TILE_IR_STAGEENUMS_TD
