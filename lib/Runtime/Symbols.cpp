//===- Symbols.cpp - The sizes that dense tensors share -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Symbols.h"
#include "Support.h"

using namespace vortex;

static bool isPlainSymbol(const abi::Dimension &axis) {
  return axis.symbol != abi::kNone && axis.divisor == 1;
}

Symbols::Symbols(const abi::Function &function)
    : values(function.numSymbols), sources(function.numSymbols) {
  for (int64_t i = 0; i < function.numParameters; ++i) {
    const abi::Parameter &parameter = function.parameters[i];
    for (int64_t index = 0; index < parameter.rank; ++index) {
      const abi::Dimension &axis = parameter.shape[index];
      if (!isPlainSymbol(axis) || axis.size == abi::kNone ||
          sources[axis.symbol].name)
        continue;
      values[axis.symbol] = axis.size;
      sources[axis.symbol] = {parameter.name, index, /*isStatic=*/true};
    }
  }
}

Symbols Symbols::getCapacities(const abi::Function &function,
                               const VortexProfileOptions &options) {
  if (options.numSymbols != function.numSymbols)
    refuse("'", function.name, "' has ", function.numSymbols,
           " size symbols, but was given capacities for ", options.numSymbols);
  Symbols capacities(function);
  for (int64_t i = 0; i < function.numSymbols; ++i) {
    if (capacities.sources[i].isStatic)
      continue;
    capacities.values[i] = (&require(options.symbols, "symbols"))[i];
    checkRange(capacities.values[i], 0, INT32_MAX,
               "the capacity of a size symbol");
  }
  return capacities;
}

void Symbols::clear() {
  for (Source &source : sources)
    if (!source.isStatic)
      source = {};
}

void Symbols::bind(const abi::Parameter &parameter, const Tensor &tensor) {
  for (int64_t index = 0; index < parameter.rank; ++index) {
    const abi::Dimension &axis = parameter.shape[index];
    if (!isPlainSymbol(axis) || sources[axis.symbol].name)
      continue;
    values[axis.symbol] = tensor.getSize(index);
    sources[axis.symbol] = {parameter.name, index};
  }
}

void Symbols::check(const abi::Parameter &parameter,
                    const int64_t *shape) const {
  for (int64_t index = 0; index < parameter.rank; ++index) {
    const abi::Dimension &axis = parameter.shape[index];
    if (axis.symbol == abi::kNone)
      continue;
    if (axis.size != abi::kNone && shape[index] != axis.size)
      refuse("axis ", index, " of '", parameter.name, "' must have size ",
             axis.size, ", but has ", shape[index]);
    int64_t wanted = evaluate({abi::kNone, axis.symbol, axis.divisor});
    if (shape[index] == wanted)
      continue;
    const Source &source = sources[axis.symbol];
    refuse("axis ", index, " of '", parameter.name, "' has size ", shape[index],
           ", but must match axis ", source.axis, " of '", source.name,
           "', which has size ", values[axis.symbol],
           axis.divisor == 1
               ? ""
               : concat(" and so ", wanted, " groups of ", axis.divisor));
  }
}

void Symbols::checkCapacities(const Symbols &capacities) const {
  for (size_t i = 0; i < values.size(); ++i)
    if (values[i] > capacities.values[i])
      refuse("axis ", sources[i].axis, " of '", sources[i].name, "' has size ",
             values[i], ", but the profiled capacity is ",
             capacities.values[i]);
}

int64_t Symbols::evaluate(const abi::Dimension &axis) const {
  if (axis.size != abi::kNone)
    return axis.size;
  int64_t value = values[axis.symbol];
  return value / axis.divisor + (value % axis.divisor != 0 ? 1 : 0);
}

int64_t Symbols::countElements(const abi::Dimension *shape, int64_t rank,
                               const char *name) const {
  int64_t count = 1;
  for (int64_t axis = 0; axis < rank; ++axis)
    count = checkedMul(count, evaluate(shape[axis]), name);
  return count;
}
