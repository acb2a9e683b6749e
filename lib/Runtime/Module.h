//===- Module.h - Compiled code, loaded on a device -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_RUNTIME_MODULE_H
#define VORTEX_LIB_RUNTIME_MODULE_H

#include "Context.h"

#include <vector>

namespace vortex {

class Module {
public:
  Module(std::shared_ptr<Context> context, const abi::Module &image);

  const std::shared_ptr<Context> &getContext() const { return context; }
  Kernels &getKernels() const { return *kernels; }

  int64_t getVersion() const { return image.version; }
  int64_t getNumFunctions() const { return image.numFunctions; }
  const abi::Function &getFunction(int64_t index) const;
  int64_t findFunction(const char *name) const;

  /// The tables through which a parameter is addressed.
  const std::vector<int64_t> &getTables(int64_t function,
                                        int64_t parameter) const {
    return tables[function][parameter];
  }

  const std::vector<abi::Condition> &getConditions(int64_t function) const {
    return conditions[function];
  }

private:
  std::shared_ptr<Context> context;
  const abi::Module &image;
  std::unique_ptr<Kernels> kernels;
  std::vector<std::vector<std::vector<int64_t>>> tables;
  std::vector<std::vector<abi::Condition>> conditions;
};

/// The number of parameters before the first result.
int64_t getNumArguments(const abi::Function &function);

} // namespace vortex

#endif // VORTEX_LIB_RUNTIME_MODULE_H
