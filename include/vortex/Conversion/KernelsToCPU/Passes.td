//===- Passes.td - Kernels to host functions ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_CONVERSION_KERNELSTOCPU_PASSES_TD
#define VORTEX_CONVERSION_KERNELSTOCPU_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertKernelsToCPUPass
    : Pass<"vortex-convert-kernels-to-cpu", "::mlir::ModuleOp"> {
  let summary = "Turn linked kernels of one thread into host functions";
  let description = [{
    Each kernel becomes an `abi::Kernel::runBlock`: a function of the packed
    arguments, the block's index and the number of blocks.

    Example: `test/Conversion/KernelsToCPU/kernels-to-cpu.mlir`.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect"
  ];
}

def EmulateLanesPass : Pass<"vortex-emulate-lanes", "::mlir::ModuleOp"> {
  let summary = "Turn linked GPU kernels into host functions, for tests";
  let description = [{
    Each kernel becomes an `abi::Kernel::runBlock` that has the lane emulator
    run its body once for each thread. Shuffles, votes, barriers, asynchronous
    copies and `mma.sync` become calls to the emulator, which also checks the
    bounds and the alignment of every load and store.

    Example: `test/Conversion/KernelsToCPU/emulate-lanes.mlir`.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::memref::MemRefDialect", "::mlir::ub::UBDialect",
    "::mlir::vector::VectorDialect"
  ];
}

#endif // VORTEX_CONVERSION_KERNELSTOCPU_PASSES_TD
