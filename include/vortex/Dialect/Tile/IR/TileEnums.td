//===- TileEnums.td - Enums of the tile dialect ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_TILEENUMS_TD
#define VORTEX_DIALECT_TILE_IR_TILEENUMS_TD

include "mlir/IR/EnumAttr.td"

class Tile_Enum<string name, string summary, list<EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::mlir::vortex::tile";
}

// The numbers in these two enums are those of Runtime/ABI.h.
def Tile_Access : Tile_Enum<"Access", "what a function does to a parameter", [
  I32EnumCase<"Read", 0, "read">,
  I32EnumCase<"ReadWrite", 1, "read_write">,
  I32EnumCase<"Result", 2, "result">,
]>;

def Tile_Fault : Tile_Enum<"Fault", "a kind of bad run-time data", [
  I32EnumCase<"PageOutsidePool", 0, "page_outside_pool">,
  I32EnumCase<"FallingIndptr", 1, "falling_indptr">,
  I32EnumCase<"BadLastPageLen", 2, "bad_last_page_len">,
  I32EnumCase<"PastCapacity", 3, "past_capacity">,
  I32EnumCase<"NotASelection", 4, "not_a_selection">,
]>;

#endif // VORTEX_DIALECT_TILE_IR_TILEENUMS_TD
