//===- VortexTypes.h - Types of the vortex dialect ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_VORTEX_IR_VORTEXTYPES_H
#define VORTEX_DIALECT_VORTEX_IR_VORTEXTYPES_H

#include "mlir/IR/BuiltinTypes.h"
#include "vortex/Dialect/Vortex/IR/VortexAttrs.h"

#define GET_TYPEDEF_CLASSES
#include "vortex/Dialect/Vortex/IR/VortexTypes.h.inc"

#endif // VORTEX_DIALECT_VORTEX_IR_VORTEXTYPES_H
