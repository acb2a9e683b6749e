//===- VortexDialect.cpp - The vortex dialect -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Vortex/IR/VortexDialect.h"

#include "Bytecode.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/InliningUtils.h"
#include "vortex/Dialect/Vortex/IR/Unfused.h"
#include "vortex/Dialect/Vortex/IR/VortexOps.h"

using namespace mlir;
using namespace mlir::vortex;

#include "vortex/Dialect/Vortex/IR/VortexDialect.cpp.inc"

namespace {
struct VortexInlinerInterface : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
  bool isLegalToInline(Region *, Region *callee, bool,
                       IRMapping &) const final {
    return callee->hasOneBlock();
  }
};
} // namespace

void VortexDialect::initialize() {
  addInterfaces<VortexBytecodeInterface, VortexInlinerInterface>();
  registerAttributes();
  registerTypes();
  addOperations<
#define GET_OP_LIST
#include "vortex/Dialect/Vortex/IR/VortexOps.cpp.inc"
      >();
}

LogicalResult
VortexDialect::verifyOperationAttribute(Operation *op,
                                        NamedAttribute attribute) {
  if (attribute.getName() == kUnfusedAttrName) {
    if (isa<FunctionOpInterface>(op) && isa<UnitAttr>(attribute.getValue()))
      return success();
    return op->emitOpError() << "expected '" << kUnfusedAttrName
                             << "' only on a function, and without a value";
  }
  if (attribute.getName() != MatmulConfigAttr::kAttrName)
    return op->emitOpError() << "has the unknown attribute '"
                             << attribute.getName().getValue() << "'";
  if (!isa<MatmulConfigAttr>(attribute.getValue()))
    return op->emitOpError() << "expected '" << MatmulConfigAttr::kAttrName
                             << "' to be a '#vortex.matmul_config', but got "
                             << attribute.getValue();
  return success();
}

/// Checks a `vortex.*` attribute on an argument or a result of `op`.
static LogicalResult verifyParameterAttribute(Operation *op, StringRef kind,
                                              unsigned index,
                                              NamedAttribute attribute) {
  if (attribute.getName() != VortexDialect::kNameAttrName)
    return emitError(op->getLoc())
           << "expected '" << VortexDialect::kNameAttrName << "' on " << kind
           << " " << index << ", but got the unknown attribute '"
           << attribute.getName().getValue() << "'";
  auto name = dyn_cast<StringAttr>(attribute.getValue());
  // Names reach the runtime as C strings.
  if (!name || name.empty() || name.getValue().contains('\0'))
    return emitError(op->getLoc())
           << "expected the name of " << kind << " " << index
           << " to be a non-empty string without null characters, but got "
           << attribute.getValue();
  return success();
}

LogicalResult
VortexDialect::verifyRegionArgAttribute(Operation *op, unsigned regionIndex,
                                        unsigned argIndex,
                                        NamedAttribute attribute) {
  return verifyParameterAttribute(op, "argument", argIndex, attribute);
}

LogicalResult
VortexDialect::verifyRegionResultAttribute(Operation *op, unsigned regionIndex,
                                           unsigned resultIndex,
                                           NamedAttribute attribute) {
  return verifyParameterAttribute(op, "result", resultIndex, attribute);
}
