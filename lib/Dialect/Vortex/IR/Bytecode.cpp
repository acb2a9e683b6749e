//===- Bytecode.cpp - The dialect in MLIR bytecode ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bytecode.h"

#include "mlir/AsmParser/AsmParser.h"

using namespace mlir;
using namespace mlir::vortex;

/// Rises whenever the dialect gains something that an earlier release cannot
/// read. Each version has its files in test/Dialect/Vortex/Versions.
static constexpr uint64_t kVersion = 1;

void VortexBytecodeInterface::writeVersion(
    DialectBytecodeWriter &writer) const {
  writer.writeVarInt(kVersion);
}

std::unique_ptr<DialectVersion>
VortexBytecodeInterface::readVersion(DialectBytecodeReader &reader) const {
  uint64_t version = 0;
  if (failed(reader.readVarInt(version)))
    return nullptr;
  if (version > kVersion) {
    reader.emitError() << "the bytecode has version " << version
                       << " of the vortex dialect, but this release reads "
                          "only up to version "
                       << kVersion;
    return nullptr;
  }
  return std::make_unique<DialectVersion>();
}

template <typename T>
static LogicalResult writeAsText(T value, DialectBytecodeWriter &writer) {
  std::string text;
  llvm::raw_string_ostream(text) << value;
  // The writer keeps only a reference.
  writer.writeOwnedString(StringAttr::get(value.getContext(), text));
  return success();
}

LogicalResult
VortexBytecodeInterface::writeType(Type type,
                                   DialectBytecodeWriter &writer) const {
  return writeAsText(type, writer);
}

Type VortexBytecodeInterface::readType(DialectBytecodeReader &reader) const {
  StringRef text;
  if (failed(reader.readString(text)))
    return {};
  return parseType(text, getContext());
}

LogicalResult
VortexBytecodeInterface::writeAttribute(Attribute attribute,
                                        DialectBytecodeWriter &writer) const {
  return writeAsText(attribute, writer);
}

Attribute
VortexBytecodeInterface::readAttribute(DialectBytecodeReader &reader) const {
  StringRef text;
  if (failed(reader.readString(text)))
    return {};
  return parseAttribute(text, getContext());
}
