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
  Symbols capacities(function);
  std::vector<int64_t> implied(function.numSymbols, abi::kNone);
  for (int64_t i = 0; i < function.numUses; ++i) {
    const abi::Use &use = function.uses[i];
    const abi::Parameter &parameter = function.parameters[use.parameter];
    if (parameter.rank == 0 || !isPlainSymbol(parameter.shape[0]))
      continue;
    const abi::Table &table = function.tables[use.table];
    int64_t entries = options.rows;
    if (function.parameters[table.parameter].kind == abi::Kind::Slots)
      entries =
          checkedMul(options.tokens, table.isSelection() ? table.kvHeads : 1,
                     parameter.name);
    int64_t &least = implied[parameter.shape[0].symbol];
    least = std::max(least, entries);
  }

  bool isGiven = options.numSymbols != 0;
  bool isComplete = !isGiven || options.numSymbols == function.numSymbols;
  for (int64_t i = 0; isComplete && i < function.numSymbols; ++i) {
    if (capacities.sources[i].isStatic)
      continue;
    int64_t given = isGiven ? (&require(options.symbols, "symbols"))[i] : 0;
    checkRange(given, 0, INT32_MAX, "the capacity of a size symbol");
    capacities.values[i] = std::max(given, implied[i]);
    isComplete = isGiven || implied[i] != abi::kNone;
  }
  if (!isComplete)
    refuse("'", function.name, "' has ", function.numSymbols,
           " size symbols, but was given capacities for ", options.numSymbols);

  for (int64_t i = 0; i < function.numParameters; ++i)
    if (int64_t symbol = function.parameters[i].symbol; symbol != abi::kNone)
      checkRange(capacities.values[symbol], 1, abi::kMaxPartitions,
                 "the capacity in K partitions");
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

void Symbols::bindPartitions(const abi::Parameter &parameter, int64_t count,
                             const Symbols &capacities) {
  int64_t most = capacities.values[parameter.symbol];
  if (count < 1 || count > most)
    refuse("'", parameter.name, "' asks for ", count,
           " K partitions, but must be between 1 and the profiled capacity, "
           "which is ",
           most);
  values[parameter.symbol] = count;
}

void Symbols::checkSigns(const abi::Dimension *shape, int64_t rank,
                         const char *name) const {
  for (int64_t axis = 0; axis < rank; ++axis)
    if (int64_t size = evaluate(shape[axis]); size < 0)
      refuse("the arguments are too small: axis ", axis, " of '", name,
             "' would have size ", size);
}

void Symbols::check(const abi::Parameter &parameter,
                    const int64_t *shape) const {
  for (int64_t index = 0; index < parameter.rank; ++index) {
    const abi::Dimension &axis = parameter.shape[index];
    if (axis.formula && shape[index] != evaluate(axis))
      refuse("axis ", index, " of '", parameter.name, "' has size ",
             shape[index], ", but the sizes of the arguments require ",
             evaluate(axis));
    if (axis.symbol == abi::kNone)
      continue;
    if (axis.size != abi::kNone && shape[index] != axis.size)
      refuse("axis ", index, " of '", parameter.name, "' must have size ",
             axis.size, ", but has ", shape[index]);
    int64_t wanted =
        evaluate(abi::Dimension{abi::kNone, axis.symbol, axis.divisor});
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

static bool mentions(const abi::Expression *formula, int64_t symbol) {
  if (!formula)
    return false;
  if (formula->kind == abi::Expression::Kind::Symbol)
    return formula->value == symbol;
  return mentions(formula->lhs, symbol) || mentions(formula->rhs, symbol);
}

void Symbols::check(const abi::Condition &condition) const {
  int64_t lhs = evaluate(*condition.lhs), rhs = evaluate(*condition.rhs);
  if (lhs == rhs)
    return;
  std::string axes;
  for (int64_t i = 0; i < static_cast<int64_t>(values.size()); ++i)
    if (mentions(condition.lhs, i) || mentions(condition.rhs, i))
      axes +=
          concat(axes.empty() ? ", since" : " and", " axis ", sources[i].axis,
                 " of '", sources[i].name, "' has size ", values[i]);
  refuse(condition.line ? concat("the op on line ", condition.line) : "an op",
         " needs two sizes to be equal, but they are ", lhs, " and ", rhs,
         axes);
}

void Symbols::checkCapacities(const Symbols &capacities) const {
  for (size_t i = 0; i < values.size(); ++i)
    if (values[i] > capacities.values[i])
      refuse("axis ", sources[i].axis, " of '", sources[i].name, "' has size ",
             values[i], ", but the profiled capacity is ",
             capacities.values[i]);
}

int64_t Symbols::evaluate(const abi::Expression &formula) const {
  using Kind = abi::Expression::Kind;
  if (formula.kind == Kind::Constant)
    return formula.value;
  if (formula.kind == Kind::Symbol)
    return values[formula.value];
  int64_t lhs = evaluate(*formula.lhs), rhs = evaluate(*formula.rhs);
  if (formula.kind == Kind::Add)
    return checkedAdd(lhs, rhs, "a computed axis");
  if (formula.kind == Kind::Mul)
    return checkedMul(lhs, rhs, "a computed axis");
  if (formula.kind == Kind::FloorDiv)
    return lhs / rhs - (lhs % rhs < 0 ? 1 : 0);
  return lhs / rhs + (lhs % rhs > 0 ? 1 : 0);
}

int64_t Symbols::evaluate(const abi::Dimension &axis) const {
  if (axis.formula)
    return evaluate(*axis.formula);
  if (axis.size != abi::kNone)
    return axis.size;
  int64_t value = values[axis.symbol];
  return value / axis.divisor + (value % axis.divisor != 0 ? 1 : 0);
}

int64_t Symbols::countElements(const abi::Dimension *shape, int64_t rank,
                               const char *name) const {
  int64_t count = 1;
  for (int64_t axis = 0; axis < rank; ++axis)
    count =
        checkedMul(count, std::max<int64_t>(evaluate(shape[axis]), 0), name);
  return count;
}
