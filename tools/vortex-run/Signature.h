//===- Signature.h - A function's parameters, from the runtime ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_TOOLS_VORTEX_RUN_SIGNATURE_H
#define VORTEX_TOOLS_VORTEX_RUN_SIGNATURE_H

#include "vortex-c/Runtime.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <vector>

namespace vortex::tools {

/// Turns a failure of the runtime into an error with its message.
inline llvm::Error toError(VortexStatus status) {
  if (status == VORTEX_SUCCESS)
    return llvm::Error::success();
  return llvm::createStringError(llvm::Twine(vortexGetLastError()));
}

/// Returns a zeroed struct of the C API with its size set.
template <typename T>
T makeStruct() {
  T value = {};
  value.size = sizeof(T);
  return value;
}

/// Owns a handle of the C API.
template <typename T>
using Handle = std::unique_ptr<T, void (*)(T *)>;

/// The endings of the keys of a page table's arrays.
constexpr const char *kIndptr = ".indptr", *kIndices = ".indices",
                     *kLastPageLen = ".last_page_len";

struct Signature {
  /// Looks up a function by name. An empty name means the only function.
  static llvm::Expected<Signature> get(const VortexModule *module,
                                       llvm::StringRef name);

  llvm::ArrayRef<VortexParameterInfo> getArguments() const {
    return llvm::ArrayRef(parameters).take_front(numArguments);
  }

  /// Whether a table comes from slots, rather than from a table argument.
  bool isOverSlots(const VortexTableInfo &table) const {
    return parameters[table.parameter].kind == VORTEX_PARAMETER_SLOTS;
  }

  int64_t function = 0;
  const char *name = nullptr;
  int64_t numArguments = 0, numSymbols = 0;
  std::vector<VortexParameterInfo> parameters;
  std::vector<VortexTableInfo> tables;
};

} // namespace vortex::tools

#endif // VORTEX_TOOLS_VORTEX_RUN_SIGNATURE_H
