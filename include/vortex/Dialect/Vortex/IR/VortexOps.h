//===- VortexOps.h - Ops of the vortex dialect ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_VORTEX_IR_VORTEXOPS_H
#define VORTEX_DIALECT_VORTEX_IR_VORTEXOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "vortex/Dialect/Vortex/IR/VortexAttrs.h"
#include "vortex/Dialect/Vortex/IR/VortexTypes.h"

#include "vortex/Dialect/Vortex/IR/VortexOpEnums.h.inc"

namespace mlir::vortex {

namespace detail {
LogicalResult verifyOverTable(Operation *op);
} // namespace detail

/// Marks an op that is written `... over %table`, and checks that its ragged
/// operands belong to that table.
template <typename ConcreteType>
class OverTable : public OpTrait::TraitBase<ConcreteType, OverTable> {
public:
  static LogicalResult verifyTrait(Operation *op) {
    return detail::verifyOverTable(op);
  }
};

/// The table that `op` works over, or null if it is not an `OverTable` op.
Value getTableOf(Operation *op);

/// The op that ties `value` to a table: the `OverTable` op that defines it, or
/// else the first that uses it. Null if there is neither.
Operation *getTableBinder(Value value);

} // namespace mlir::vortex

#define GET_OP_CLASSES
#include "vortex/Dialect/Vortex/IR/VortexOps.h.inc"

#endif // VORTEX_DIALECT_VORTEX_IR_VORTEXOPS_H
