//===- Descriptor.h - The constant that describes a module ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_CONVERSION_HOSTTOLLVM_DESCRIPTOR_H
#define VORTEX_LIB_CONVERSION_HOSTTOLLVM_DESCRIPTOR_H

#include "vortex/Conversion/LLVMCommon/KernelABI.h"
#include "vortex/Dialect/Tile/IR/TileDialect.h"
#include "vortex/Target/Target.h"

namespace mlir::vortex {

struct FunctionDescription {
  StringRef name;
  tile::SignatureAttr signature;
  LLVM::LLVMFuncOp entry;
};

struct KernelDescription {
  StringRef name;
  LaunchShape shape;
  bool dependent;
};

/// Emits the `abi::Module` and all that it points at. The code of the kernels
/// is only declared.
void emitDescriptor(ImplicitLocOpBuilder &b, const Target &target,
                    ArrayRef<FunctionDescription> functions,
                    ArrayRef<KernelDescription> kernels);

} // namespace mlir::vortex

#endif // VORTEX_LIB_CONVERSION_HOSTTOLLVM_DESCRIPTOR_H
