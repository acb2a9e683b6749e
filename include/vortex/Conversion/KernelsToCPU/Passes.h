//===- Passes.h - Kernels to host functions -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_CONVERSION_KERNELSTOCPU_PASSES_H
#define VORTEX_CONVERSION_KERNELSTOCPU_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::vortex {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "vortex/Conversion/KernelsToCPU/Passes.h.inc"

} // namespace mlir::vortex

#endif // VORTEX_CONVERSION_KERNELSTOCPU_PASSES_H
