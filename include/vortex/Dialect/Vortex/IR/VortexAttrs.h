//===- VortexAttrs.h - Attributes of the vortex dialect -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_VORTEX_IR_VORTEXATTRS_H
#define VORTEX_DIALECT_VORTEX_IR_VORTEXATTRS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/DialectImplementation.h"
#include "vortex/Dialect/Vortex/IR/VortexDialect.h"

#include <optional>

#include "vortex/Dialect/Vortex/IR/VortexEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "vortex/Dialect/Vortex/IR/VortexAttrs.h.inc"

#endif // VORTEX_DIALECT_VORTEX_IR_VORTEXATTRS_H
