//===- Bytecode.h - The dialect in MLIR bytecode --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_VORTEX_IR_BYTECODE_H
#define VORTEX_LIB_DIALECT_VORTEX_IR_BYTECODE_H

#include "mlir/Bytecode/BytecodeImplementation.h"

namespace mlir::vortex {

/// Writes the dialect's version, and refuses bytecode of a newer one.
struct VortexBytecodeInterface : BytecodeDialectInterface {
  explicit VortexBytecodeInterface(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const final;
  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const final;

  // Types and attributes are kept as text. MLIR would do that itself, but then
  // it reads the version only from files that also hold an op of the dialect.
  LogicalResult writeType(Type type, DialectBytecodeWriter &writer) const final;
  Type readType(DialectBytecodeReader &reader) const final;
  LogicalResult writeAttribute(Attribute attribute,
                               DialectBytecodeWriter &writer) const final;
  Attribute readAttribute(DialectBytecodeReader &reader) const final;
};

} // namespace mlir::vortex

#endif // VORTEX_LIB_DIALECT_VORTEX_IR_BYTECODE_H
