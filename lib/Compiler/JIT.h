//===- JIT.h - Loads an object file into this process ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_COMPILER_JIT_H
#define VORTEX_LIB_COMPILER_JIT_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace mlir::vortex {

/// An object file that is linked into this process for as long as this lives.
class LoadedObject {
public:
  /// Links `object` with the C library and the lane emulator, and finds the
  /// symbol `root` in it.
  static llvm::Expected<std::unique_ptr<LoadedObject>>
  load(llvm::StringRef object, llvm::StringRef root);
  ~LoadedObject();

  const void *getRoot() const { return root; }

private:
  LoadedObject();

  /// What the linker has reported. It outlives the linker.
  std::string messages;
  std::unique_ptr<llvm::orc::LLJIT> jit;
  const void *root = nullptr;
};

} // namespace mlir::vortex

#endif // VORTEX_LIB_COMPILER_JIT_H
