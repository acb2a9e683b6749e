//===- VortexDialect.h - The vortex dialect -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_VORTEX_IR_VORTEXDIALECT_H
#define VORTEX_DIALECT_VORTEX_IR_VORTEXDIALECT_H

#include "mlir/IR/Dialect.h"

#include "vortex/Dialect/Vortex/IR/VortexDialect.h.inc"

#endif // VORTEX_DIALECT_VORTEX_IR_VORTEXDIALECT_H
