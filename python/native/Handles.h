//===- Handles.h - Owners of the objects of the C API ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_PYTHON_NATIVE_HANDLES_H
#define VORTEX_PYTHON_NATIVE_HANDLES_H

#include "vortex-c/Compiler.h"
#include "vortex-c/Runtime.h"

#include <nanobind/nanobind.h>

#include <memory>
#include <sstream>
#include <string>
#include <tuple>
#include <vector>

namespace vortex::python {

/// Throws the Python exception for a status other than success.
void check(VortexStatus status);

/// Throws a `ValueError` whose message joins the parts.
template <typename... Parts>
[[noreturn]] void refuse(const Parts &...parts) {
  std::ostringstream message;
  message.imbue(std::locale::classic());
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

/// Such as "cuda:0".
std::string formatPlace(VortexDeviceKind device, int32_t ordinal);

template <typename T>
using Owner = std::unique_ptr<T, void (*)(T *)>;

/// Calls a function of the C API that creates a `T` in its last argument.
template <typename T, typename Create, typename... Arguments>
Owner<T> create(Create function, void (*destroy)(T *), Arguments... arguments) {
  T *handle = nullptr;
  check(function(arguments..., &handle));
  return {handle, destroy};
}

/// Calls a function of the C API that fills in its last argument.
template <typename Info, typename Get, typename... Arguments>
Info query(Get function, Arguments... arguments) {
  Info info = {};
  info.size = sizeof(info);
  check(function(arguments..., &info));
  return info;
}

struct Context {
  /// A negative ordinal stands for the CPU.
  explicit Context(int32_t ordinal);

  bool isCuda() const { return info.device == VORTEX_DEVICE_CUDA; }
  std::string formatPlace() const {
    return python::formatPlace(info.device, info.ordinal);
  }

  Owner<VortexContext> handle;
  VortexContextInfo info;
};

struct Program {
  Program(const std::string &source, const std::string &target,
          const std::string &fileName, const std::string &chip,
          const std::string &tuningName, const nanobind::bytes &tuning);

  /// The severity, line, message and text of each.
  std::vector<std::tuple<int, uint32_t, std::string, std::string>> diagnostics;
  /// Null if there were errors.
  Owner<VortexProgram> handle = {nullptr, vortexProgramDestroy};
};

struct Module {
  Module(const Context &context, const Program &program);

  const Context &context;
  Owner<VortexModule> handle;
};

} // namespace vortex::python

#endif // VORTEX_PYTHON_NATIVE_HANDLES_H
