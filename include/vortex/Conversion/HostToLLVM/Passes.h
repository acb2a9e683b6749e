//===- Passes.h - Host code to the runtime ABI ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_CONVERSION_HOSTTOLLVM_PASSES_H
#define VORTEX_CONVERSION_HOSTTOLLVM_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::vortex {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "vortex/Conversion/HostToLLVM/Passes.h.inc"

} // namespace mlir::vortex

#endif // VORTEX_CONVERSION_HOSTTOLLVM_PASSES_H
