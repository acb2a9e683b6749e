//===- Header.h - Writes the C header of an object file -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_COMPILER_HEADER_H
#define VORTEX_LIB_COMPILER_HEADER_H

#include "vortex/Runtime/ABI.h"

#include "llvm/ADT/StringRef.h"

#include <string>

namespace mlir::vortex {

/// The names on which an object file and its header agree.
struct ObjectNames {
  ObjectNames(llvm::StringRef name, llvm::StringRef source);

  /// Starts each identifier of the header.
  std::string prefix;
  /// The one symbol that the object exports. It holds a hash of the source, so
  /// that a header links with no object but its own.
  std::string image;
};

/// Returns a header, in C99 and C++, with typed functions that pass `module`
/// and their arguments to the runtime. It is the same for every target.
std::string writeHeader(const ::vortex::abi::Module &module,
                        const ObjectNames &names);

} // namespace mlir::vortex

#endif // VORTEX_LIB_COMPILER_HEADER_H
