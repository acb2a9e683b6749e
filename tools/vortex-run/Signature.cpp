//===- Signature.cpp - A function's parameters, from the runtime ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Signature.h"

using namespace llvm;
using namespace vortex::tools;

static Error checkOnlyFunction(const VortexModule *module) {
  int64_t count = vortexModuleGetNumFunctions(module);
  if (count == 1)
    return Error::success();
  if (count == 0)
    return createStringError("the file has no function to run");
  std::string names;
  for (int64_t i = 0; i < count; ++i) {
    auto info = makeStruct<VortexFunctionInfo>();
    if (Error error = toError(vortexModuleGetFunctionInfo(module, i, &info)))
      return error;
    names += (Twine(i ? ", '" : "'") + info.name + "'").str();
  }
  return createStringError("the file has " + Twine(count) +
                           " functions; choose one with --function: " + names);
}

Expected<Signature> Signature::get(const VortexModule *module, StringRef name) {
  Signature result;
  int64_t &function = result.function;
  if (Error error = name.empty() ? checkOnlyFunction(module)
                                 : toError(vortexModuleFindFunction(
                                       module, name.str().c_str(), &function)))
    return error;

  auto info = makeStruct<VortexFunctionInfo>();
  if (Error error =
          toError(vortexModuleGetFunctionInfo(module, function, &info)))
    return error;
  result.name = info.name;
  result.numArguments = info.numArguments;
  result.numSymbols = info.numSymbols;
  result.parameters.assign(info.numArguments + info.numResults,
                           makeStruct<VortexParameterInfo>());
  result.tables.assign(info.numTables, makeStruct<VortexTableInfo>());
  for (int64_t i = 0; i < info.numArguments + info.numResults; ++i)
    if (Error error = toError(vortexModuleGetParameterInfo(
            module, function, i, &result.parameters[i])))
      return error;
  for (int64_t i = 0; i < info.numTables; ++i)
    if (Error error = toError(
            vortexModuleGetTableInfo(module, function, i, &result.tables[i])))
      return error;
  return result;
}
