//===- Passes.td - Kernels to ops that a target has -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_CONVERSION_LEGALIZEKERNELS_PASSES_TD
#define VORTEX_CONVERSION_LEGALIZEKERNELS_PASSES_TD

include "mlir/Pass/PassBase.td"

def LegalizeKernelsPass
    : Pass<"vortex-legalize-kernels", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Rewrite ops that the target or upstream's lowerings lack";
  let description = [{
    - Conversions to and from fp8 become `cvt` instructions on `sm_89` and up,
      and exact integer arithmetic elsewhere. They round to nearest even,
      saturate, and keep NaN.
    - `bf16` is widened by shifts and masks. The CPU narrows it by integer
      arithmetic too, so it calls no support library.
    - Arithmetic on `bf16` or fp8 is done in `f32` and rounded back.
    - `nvgpu.mma.sync` on `bf16` becomes `nvvm.mma.sync`.
    - Dynamic shared memory gets an external array, for `--convert-gpu-to-nvvm`.
    - `math` functions of `f32` become polynomials, which need no libdevice. They
      are within 1e-5 of the true value, but may flush a subnormal result, or take
      a subnormal argument for the smallest normal one. `arith.remf` is exact. An
      op on `f64` that needs a library is an error.
    - A GPU builds `exp`, `tanh` and `erf` from its own `exp2` and reciprocal
      instead, within the same limit. A `tanh` or `erf` that is only added to 1 is
      within 3e-7 near zero, which spares a series.
    - A GPU multiplies by a reciprocal where the divisor is `c + exp(x)` with
      `c >= 1`, and where a quotient by a constant goes only to `tanh` or `erf`.

    Example: `test/Conversion/LegalizeKernels/floats.mlir`.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"cpu"}], "The target's name">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::ub::UBDialect", "::mlir::vector::VectorDialect"
  ];
}

#endif // VORTEX_CONVERSION_LEGALIZEKERNELS_PASSES_TD
