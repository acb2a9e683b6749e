//===- Passes.h - Kernels to ops that a target has ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_CONVERSION_LEGALIZEKERNELS_PASSES_H
#define VORTEX_CONVERSION_LEGALIZEKERNELS_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::vortex {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "vortex/Conversion/LegalizeKernels/Passes.h.inc"

} // namespace mlir::vortex

#endif // VORTEX_CONVERSION_LEGALIZEKERNELS_PASSES_H
