//===- Passes.td - From programs to rows ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_CONVERSION_VORTEXTOTILE_PASSES_TD
#define VORTEX_CONVERSION_VORTEXTOTILE_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertVortexToTilePass
    : Pass<"convert-vortex-to-tile", "::mlir::ModuleOp"> {
  let summary = "Lowers vortex ops to linalg between gathers and stores";
  let description = [{
    Takes level 1 (program) to level 2 (rows). Each op becomes one `tile.rows`
    with the op's schedule, which gathers the operands, computes in `f32` with
    `linalg` on tensors, rounds once and stores. Tile axes of size 1 are left
    out. An op whose result is unused is dropped.

    A batched `f32` map that only chooses among 16-bit values or changes their
    signs, such as `abs(q)`, takes their type if a `vortex.gemm` multiplies it by
    that type. No value changes, and the product can use the tensor cores.

    A `vortex.matmul` becomes plain `linalg` on tensors: one contraction that
    starts from zero and has the op's config as `vortex.config`, with stage
    conversions before it, and scales, start value, epilogue and rounding after.

    Functions keep their signatures. Every returned vtensor gets memory of its
    own, so an argument that is returned, or a value that is returned twice, is
    copied.

    Other ops are left alone, unless they take or give a vortex type. A function
    that uses the dialect must be a single block without calls, and must not
    return a pool.

    `products.mlir` and `matmul.mlir` in `test/Conversion/VortexToTile` show the result.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::tensor::TensorDialect",
    "::mlir::vortex::tile::TileDialect",
  ];
}

#endif // VORTEX_CONVERSION_VORTEXTOTILE_PASSES_TD
