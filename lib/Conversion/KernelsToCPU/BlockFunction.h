//===- BlockFunction.h - A kernel as a host function ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_CONVERSION_KERNELSTOCPU_BLOCKFUNCTION_H
#define VORTEX_LIB_CONVERSION_KERNELSTOCPU_BLOCKFUNCTION_H

#include "vortex/Conversion/LLVMCommon/KernelABI.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::vortex {

/// Calls `convert` on each linked kernel, with a builder that inserts into
/// `module`, and then erases the kernels.
LogicalResult
replaceKernels(ModuleOp module,
               function_ref<LogicalResult(ImplicitLocOpBuilder &,
                                          gpu::GPUFuncOp, LaunchShape)>
                   convert);

/// Creates a function of the type of `abi::Kernel::runBlock`, with an empty
/// entry block. It takes the place of any declaration of that name.
LLVM::LLVMFuncOp createBlockFunction(ImplicitLocOpBuilder &b, StringRef name);

/// Moves the body of `kernel` into such a function, where the block's index and
/// the size of the grid are arguments.
LogicalResult moveKernelBody(gpu::GPUFuncOp kernel, LLVM::LLVMFuncOp function);

/// Replaces an op that reads an index along one axis, such as `gpu.block_id`.
/// Launches are 1-D, so the index is `x` or else `otherwise`.
template <typename Op>
void replaceIndex(Op op, function_ref<Value(ImplicitLocOpBuilder &)> x,
                  int64_t otherwise) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value index =
      op.getDimension() == gpu::Dimension::x ? x(b) : createI64(b, otherwise);
  op->replaceAllUsesWith(
      arith::IndexCastOp::create(b, b.getIndexType(), index));
  op.erase();
}

} // namespace mlir::vortex

#endif // VORTEX_LIB_CONVERSION_KERNELSTOCPU_BLOCKFUNCTION_H
