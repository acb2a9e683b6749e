//===- TensorMaps.h - Tensor maps, encoded by the runtime -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_CONVERSION_HOSTTOLLVM_TENSORMAPS_H
#define VORTEX_LIB_CONVERSION_HOSTTOLLVM_TENSORMAPS_H

#include "vortex/Conversion/LLVMCommon/KernelABI.h"

#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"

namespace mlir::vortex {

/// Checks that an `abi::TensorMapRequest` can say what `op` asks for.
LogicalResult verifyTensorMap(nvgpu::TmaCreateDescriptorOp op);

/// Replaces `op` by a call that encodes the map in a stack slot of `entry`,
/// whose argument is the `abi::Call`.
void lowerTensorMap(nvgpu::TmaCreateDescriptorOp op, LLVM::LLVMFuncOp entry,
                    ArgumentPacking &packing);

} // namespace mlir::vortex

#endif // VORTEX_LIB_CONVERSION_HOSTTOLLVM_TENSORMAPS_H
