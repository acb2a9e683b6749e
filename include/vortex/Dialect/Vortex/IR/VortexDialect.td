//===- VortexDialect.td - The vortex dialect ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_VORTEX_IR_VORTEXDIALECT_TD
#define VORTEX_DIALECT_VORTEX_IR_VORTEXDIALECT_TD

include "mlir/IR/DialectBase.td"

def Vortex_Dialect : Dialect {
  let name = "vortex";
  let cppNamespace = "::mlir::vortex";
  let summary = "Computation over a paged KV cache, and dense matmul";
  let description = [{
    A program in this dialect says what to compute for each page of a page
    table. It says nothing of loops, threads or addresses.

    These rules hold for every op that is written `... over %table`:

    - R1: The op runs once for each page that the table lists, and its operands
      may have any format. If all are `batched`, it runs once for each row,
      empty or not.
    - R2: The result is `batched` if every operand is, and `ragged` otherwise.
    - R3: Elements are widened to `f32`, computed and summed in `f32`, and
      rounded once, to nearest even, to the result's type. fp8 results saturate.
    - R4: The same inputs and capacities give the same bits on every run of one
      build on one device.
    - R5: Reads and writes of one pool take effect in program order. The caller
      promises that a written pool overlaps no other argument.
    - R6: Bad run-time data, such as a page id outside its pool, never touches
      memory outside the buffers. The runtime reports it.
    - R7: A ragged value is used only with the table that made it. A ragged
      function argument belongs to the first table that it is used with.

    The verifier checks R2 and R7, and the constraints (C1, C2, ...) that each
    type, attribute and op lists.

    A `vortex.name` string on a function's argument or result gives the name by
    which tools and the runtime know it. A `vortex.config` on a linalg
    contraction is that op's `#vortex.matmul_config`. In a function that has the
    attribute `vortex.unfused`, each paged op keeps a kernel of its own.
  }];

  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;

  let extraClassDeclaration = [{
    /// The attribute that names a function's argument or result.
    static constexpr ::llvm::StringLiteral kNameAttrName = "vortex.name";

  private:
    void registerAttributes();
    void registerTypes();
  }];
}

#endif // VORTEX_DIALECT_VORTEX_IR_VORTEXDIALECT_TD
