//===- Passes.h - From kernels to launches --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_CONVERSION_TILETOGPU_PASSES_H
#define VORTEX_CONVERSION_TILETOGPU_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::vortex {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "vortex/Conversion/TileToGPU/Passes.h.inc"

} // namespace mlir::vortex

#endif // VORTEX_CONVERSION_TILETOGPU_PASSES_H
