//===- VortexOpEnums.td - Keywords of the paged ops -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_VORTEX_IR_VORTEXOPENUMS_TD
#define VORTEX_DIALECT_VORTEX_IR_VORTEXOPENUMS_TD

include "mlir/IR/EnumAttr.td"

class Vortex_Keywords<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::mlir::vortex";
}

def Vortex_ReduceKind : Vortex_Keywords<"ReduceKind", "a kind of reduction", [
  I32EnumAttrCase<"Sum", 0, "sum">,
  I32EnumAttrCase<"Mean", 1, "mean">,
  I32EnumAttrCase<"Max", 2, "max">,
  I32EnumAttrCase<"Min", 3, "min">,
  I32EnumAttrCase<"L2Norm", 4, "l2norm">]>;

def Vortex_IndexKind : Vortex_Keywords<"IndexKind", "what a map can ask for", [
  I32EnumAttrCase<"Line", 0, "line">,
  I32EnumAttrCase<"Column", 1, "column">,
  I32EnumAttrCase<"Position", 2, "position">,
  I32EnumAttrCase<"Pages", 3, "pages">,
  I32EnumAttrCase<"Tokens", 4, "tokens">]>;

#endif // VORTEX_DIALECT_VORTEX_IR_VORTEXOPENUMS_TD
