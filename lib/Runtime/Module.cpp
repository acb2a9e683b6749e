//===- Module.cpp - Compiled code, loaded on a device ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Module.h"
#include "Support.h"

#include <algorithm>
#include <cstring>

using namespace vortex;

int64_t vortex::getNumArguments(const abi::Function &function) {
  return std::count_if(function.parameters,
                       function.parameters + function.numParameters,
                       [](const abi::Parameter &parameter) {
                         return parameter.access != abi::Access::Result;
                       });
}

Module::Module(std::shared_ptr<Context> context, const abi::Module &image)
    : context(std::move(context)), image(image) {
  if (image.version < abi::kOldestVersion || image.version > abi::kVersion)
    refuse("the module was compiled for version ", image.version,
           " of the runtime's ABI, but this runtime has version ",
           abi::kVersion);

  for (int64_t i = 0; i < image.numFunctions; ++i) {
    const abi::Function &function = image.functions[i];
    auto &tablesOf = tables.emplace_back(function.numParameters);
    for (int64_t use = 0; use < function.numUses; ++use)
      tablesOf[function.uses[use].parameter].push_back(
          function.uses[use].table);
    for (int64_t result = getNumArguments(function);
         result < function.numParameters; ++result)
      if (function.parameters[result].kind != abi::Kind::Dense &&
          tablesOf[result].size() != 1)
        refuse("result '", function.parameters[result].name, "' of '",
               function.name, "' must be laid out by one table, but has ",
               tablesOf[result].size());
  }
  conditions.resize(image.numFunctions);
  for (int64_t i = 0; image.version >= 8 && i < image.numConditions; ++i)
    conditions[image.conditions[i].function].push_back(image.conditions[i]);
  kernels = this->context->getDevice().load(image);
}

const abi::Function &Module::getFunction(int64_t index) const {
  checkRange(index, 0, image.numFunctions - 1, "the function's index");
  return image.functions[index];
}

int64_t Module::findFunction(const char *name) const {
  for (int64_t i = 0; i < image.numFunctions; ++i)
    if (std::strcmp(image.functions[i].name, name) == 0)
      return i;
  std::string names;
  for (int64_t i = 0; i < image.numFunctions; ++i)
    names += concat(i ? ", '" : "'", image.functions[i].name, "'");
  refuse("there is no function '", name, "'; the module has ",
         names.empty() ? "none" : names);
}
