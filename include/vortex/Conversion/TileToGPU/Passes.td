//===- Passes.td - From kernels to launches -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_CONVERSION_TILETOGPU_PASSES_TD
#define VORTEX_CONVERSION_TILETOGPU_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertTileToGPUPass
    : Pass<"convert-tile-to-gpu", "::mlir::func::FuncOp"> {
  let summary = "Turn distributed kernels into `gpu.launch`";
  let description = [{
    Numbers the workers by block and warp, places the rings in dynamic shared
    memory, and makes each report a store to the status words. A CPU kernel is a
    launch whose blocks have one thread. Nothing of the `tile` dialect is left
    but the function's signature and cache hints.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::gpu::GPUDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect",
  ];
}

#endif // VORTEX_CONVERSION_TILETOGPU_PASSES_TD
