//===- Call.cpp - One call of a function, from arrays to launches ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Function.h"

#include <algorithm>
#include <cstring>

using namespace vortex::python;

namespace {
struct Shape {
  int64_t rank;
  std::array<int64_t, VORTEX_MAX_RANK> sizes;
};

/// An argument or a result: a tensor in `arrays[0]`, or a page table.
struct Operand {
  enum { Indptr, Indices, LastPageLen };

  std::array<std::optional<Array>, 3> arrays;
  VortexTensor tensor = {};
  Owner<VortexPageTable> table = {nullptr, vortexPageTableDestroy};
  /// What a table or slots have room for.
  int64_t rows = 0, pages = 0;
  /// Whether the call made it. JAX marks even such an array as read-only.
  bool isNew = false;

  bool mayWrite(const Array &array) const { return isNew || !array.isReadOnly; }
};
} // namespace

static std::string quote(const char *name) {
  return "'" + std::string(name) + "'";
}

/// Whether kernels take the parameter's strides from each call.
static bool takesStrides(const VortexParameterInfo &parameter) {
  return parameter.kind == VORTEX_PARAMETER_BATCHED && parameter.heads != 0;
}

class vortex::python::Call {
public:
  explicit Call(Function &function)
      : function(function), context(function.module.context),
        operands(function.parameters.size()), bound(operands.size()) {
    needed.symbols.resize(function.info.numSymbols);
  }

  nb::list run(std::vector<Argument> &arguments, nb::handle results,
               int64_t largestPage);

private:
  void bind(int64_t index, Argument &argument);
  void readArray(Argument &argument, const VortexParameterInfo &parameter);
  void bindTensor(int64_t index, Argument &argument);
  void foldHeads(Array &array, const VortexParameterInfo &parameter) const;
  void readTable(int64_t index, const nb::tuple &parts);
  void bindTable(int64_t index, nb::handle value);
  void checkRows(int64_t index) const;
  void checkPool(int64_t index, int64_t largestPage) const;
  void checkApart(int64_t index) const;
  void checkInputsApart(int64_t index) const;
  [[noreturn]] void refuseOverlap(int64_t written, int64_t other) const;
  void noteSizes(int64_t index);
  void findStream();
  nb::object makeArray(VortexElementType type, Shape shape,
                       bool foldsHeads = false) const;
  nb::object allocate(int64_t index, VortexProfile *profile);
  void execute(VortexProfile *profile);

  bool isOverSlots(const VortexParameterInfo &parameter) const;
  /// The rows and pages of the table by which a parameter is laid out.
  std::pair<int64_t, int64_t>
  getTableSize(const VortexParameterInfo &parameter) const;

  Function &function;
  const Context &context;
  std::vector<Operand> operands;
  std::vector<VortexOperand> bound;
  Function::Capacities needed;
  /// The argument whose library makes the results and names the stream.
  const Array *model = nullptr;
  void *stream = nullptr;
  bool mustWait = false;
};

/// Leaves `argument` with an array that the parameter can take.
void Call::readArray(Argument &argument, const VortexParameterInfo &parameter) {
  const char *name = parameter.name;
  bool isInput = parameter.access == VORTEX_ACCESS_READ &&
                 parameter.kind != VORTEX_PARAMETER_PAGED;
  bool isScalar = parameter.kind == VORTEX_PARAMETER_SCALAR;
  auto &[value, array] = argument;
  if (!array)
    array = Array::view(value, name);
  if (!array || array->type != parameter.elementType) {
    const char *type = getTypeName(parameter.elementType);
    if (!isInput)
      getHelper("refuse_type")(value, name, type);
    std::string place = isScalar ? "cpu" : context.formatPlace();
    bool holdsIds = parameter.kind == VORTEX_PARAMETER_SLOTS;
    array = Array::view(getHelper("convert")(value, name, type, place.c_str(),
                                             isScalar || holdsIds),
                        name);
  }
  int64_t alignment = std::max<int64_t>(parameter.alignment, 1);
  if (isInput && !array->isPacked(alignment) &&
      !(takesStrides(parameter) && array->hasAlignedLines(alignment)))
    array = Array::view(getHelper("pack")(array->object), name);
}

void Call::foldHeads(Array &array, const VortexParameterInfo &parameter) const {
  int64_t heads = function.kvHeads;
  int64_t lines = parameter.lines, columns = parameter.columns;
  if (parameter.kind == VORTEX_PARAMETER_BATCHED) {
    if (array.rank != 3 || array.shape[1] != heads * lines ||
        array.shape[2] != columns)
      throw std::invalid_argument(
          quote(parameter.name) + " must have shape [" +
          (isOverSlots(parameter) ? "tokens, " : "requests, ") +
          std::to_string(heads * lines) + ", " + std::to_string(columns) +
          "], but has " + array.formatShape());
    if (takesStrides(parameter)) {
      array.rank = 4;
      array.shape = {array.shape[0], heads, lines, columns};
      array.strides = {array.strides[0], lines * array.strides[1],
                       array.strides[1], array.strides[2]};
      return;
    }
    if (!array.isPacked(1))
      throw std::invalid_argument(
          quote(parameter.name) +
          " is written in place, so must be contiguous");
  } else if (parameter.kind != VORTEX_PARAMETER_PAGED || parameter.heads != 0 ||
             array.rank != 4 || array.shape[1] != heads ||
             array.shape[2] != lines || array.shape[3] != columns ||
             !array.isPacked(1)) {
    return;
  }
  array.rank = 3;
  array.shape = {array.shape[0] * heads, lines, columns};
  array.strides = {lines * columns, columns, 1};
}

void Call::bindTensor(int64_t index, Argument &argument) {
  const VortexParameterInfo &parameter = function.parameters[index];
  Operand &operand = operands[index];
  readArray(argument, parameter);
  Array &array = operand.arrays[0].emplace(std::move(*argument.array));
  if (parameter.access != VORTEX_ACCESS_READ && !operand.mayWrite(array))
    throw std::invalid_argument(quote(parameter.name) +
                                " is written, but is read-only");
  if (function.kvHeads != 0)
    foldHeads(array, parameter);
  operand.tensor = array.describe();
  bound[index].tensor = &operand.tensor;
  if (parameter.kind == VORTEX_PARAMETER_SLOTS)
    operand.rows = array.shape[0];
  if (!model && parameter.kind != VORTEX_PARAMETER_SCALAR &&
      parameter.kind != VORTEX_PARAMETER_SLOTS)
    model = &array;
}

void Call::readTable(int64_t index, const nb::tuple &parts) {
  const VortexParameterInfo &parameter = function.parameters[index];
  bool isResult = parameter.access == VORTEX_ACCESS_RESULT;
  auto &arrays = operands[index].arrays;
  auto read = [&](nb::handle part) {
    std::optional<Array> array = Array::view(part, parameter.name);
    const std::optional<Array> &first = arrays[0] ? arrays[0] : array;
    if (!array || array->type != VORTEX_TYPE_I32 || array->rank != 1 ||
        !array->isPacked(1) ||
        (isResult && !operands[index].mayWrite(*array)) ||
        array->device != first->device || array->ordinal != first->ordinal)
      throw std::invalid_argument("the arrays of page table " +
                                  quote(parameter.name) + " must be " +
                                  (isResult ? "writable, " : "") +
                                  "packed int32 vectors on one device");
    return std::move(*array);
  };
  if (!nb::isinstance<nb::int_>(parts[1])) {
    for (size_t i = 0; i < arrays.size(); ++i)
      if (i != Operand::LastPageLen || !parts[i].is_none())
        arrays[i] = read(parts[i]);
    return;
  }
  Array joined = read(parts[0]);
  auto rows = nb::cast<int64_t>(parts[1]);
  auto start = nb::cast<int64_t>(parts[2]);
  int64_t ids = start + 2 * rows + 1;
  arrays = {joined.slice(start, rows + 1),
            joined.slice(ids, joined.shape[0] - ids),
            joined.slice(start + rows + 1, rows)};
}

void Call::bindTable(int64_t index, nb::handle value) {
  const VortexParameterInfo &parameter = function.parameters[index];
  Operand &operand = operands[index];
  bool isResult = parameter.access == VORTEX_ACCESS_RESULT;
  readTable(index, nb::cast<nb::tuple>(value));
  auto &[indptr, indices, lastPageLen] = operand.arrays;
  operand.rows = indptr->shape[0] - 1;
  operand.pages = indices->shape[0];
  if (operand.rows < 0 ||
      (lastPageLen && lastPageLen->shape[0] != operand.rows))
    throw std::invalid_argument(
        "page table " + quote(parameter.name) +
        " must have one more entry in indptr than in last_page_len");

  bool isOnHost = indptr->device == VORTEX_DEVICE_CPU;
  if (isOnHost && !isResult) {
    const auto *ends = static_cast<const int32_t *>(indptr->data);
    operand.pages = std::clamp<int64_t>(ends[operand.rows], 0, operand.pages);
  }
  if (isOnHost && !isResult && context.isCuda()) {
    VortexPageTableData data = {
        sizeof(data),
        operand.rows,
        static_cast<const int32_t *>(indptr->data),
        operand.pages,
        static_cast<const int32_t *>(indices->data),
        lastPageLen ? static_cast<const int32_t *>(lastPageLen->data)
                    : nullptr};
    operand.table =
        create(vortexPageTableCreate, vortexPageTableDestroy,
               context.handle.get(), &data, parameter.pageSize, int64_t{0});
    // The copy is freed when the call returns.
    mustWait = true;
  } else {
    if (!indptr->isOn(context))
      throw std::invalid_argument(
          "page table " + quote(parameter.name) + " is on " +
          formatPlace(indptr->device, indptr->ordinal) + ", but " +
          quote(function.info.name) + " runs on " + context.formatPlace());
    std::array<VortexTensor, 3> tensors = {};
    for (size_t i = 0; i < tensors.size(); ++i)
      if (operand.arrays[i])
        tensors[i] = operand.arrays[i]->describe();
    operand.table = create(
        vortexPageTableCreateView, vortexPageTableDestroy, context.handle.get(),
        &tensors[Operand::Indptr], &tensors[Operand::Indices],
        lastPageLen ? &tensors[Operand::LastPageLen] : nullptr);
  }
  bound[index].table = operand.table.get();
}

void Call::bind(int64_t index, Argument &argument) {
  bound[index].size = sizeof(VortexOperand);
  if (function.parameters[index].kind == VORTEX_PARAMETER_TABLE)
    bindTable(index, argument.value);
  else
    bindTensor(index, argument);
}

bool Call::isOverSlots(const VortexParameterInfo &parameter) const {
  return parameter.numTables != 0 &&
         function.tables[parameter.tables[0]].kvHeads != 0;
}

std::pair<int64_t, int64_t>
Call::getTableSize(const VortexParameterInfo &parameter) const {
  const VortexTableInfo &table = function.tables[parameter.tables[0]];
  const Operand &source = operands[table.parameter];
  if (source.table)
    return {source.rows, source.pages};
  return {source.rows * table.kvHeads, source.rows * table.kvHeads};
}

/// The runtime allows spare rows, but spare requests are a mistake, and a table
/// would be left with an indptr that falls.
void Call::checkRows(int64_t index) const {
  const VortexParameterInfo &parameter = function.parameters[index];
  if (operands[index].table && parameter.access == VORTEX_ACCESS_RESULT) {
    int64_t rows = getTableSize(parameter).first;
    if (operands[index].rows != rows)
      throw std::invalid_argument("'out' must have " + std::to_string(rows) +
                                  " rows for " + quote(parameter.name) +
                                  ", but has " +
                                  std::to_string(operands[index].rows));
  }
  if (function.kvHeads == 0 || parameter.kind != VORTEX_PARAMETER_BATCHED ||
      parameter.numTables == 0)
    return;
  int64_t rows = getTableSize(parameter).first;
  int64_t heads = function.kvHeads;
  int64_t given = operands[index].arrays[0]->shape[0];
  if (!takesStrides(parameter))
    given /= heads;
  if (given * heads == rows)
    return;
  if (isOverSlots(parameter)) {
    int64_t slots = function.tables[parameter.tables[0]].parameter;
    refuse("axis 0 of ", quote(parameter.name), " has size ", given, ", but ",
           quote(function.parameters[slots].name), " has ", rows / heads,
           " slots");
  }
  refuse(quote(parameter.name), " has ", given, " requests of ", heads,
         " KV heads each, but the page table has ", rows, " rows");
}

void Call::checkPool(int64_t index, int64_t largestPage) const {
  const VortexParameterInfo &parameter = function.parameters[index];
  if (parameter.kind != VORTEX_PARAMETER_PAGED)
    return;
  int64_t pages = operands[index].arrays[0]->shape[0];
  if (parameter.heads == 0)
    pages /= function.kvHeads;
  if (largestPage >= pages)
    throw std::invalid_argument("page id " + std::to_string(largestPage) +
                                " of the plan is outside " +
                                quote(parameter.name) + ", which has " +
                                std::to_string(pages) + " pages");
}

/// Kernels read and write in any order, so a result shares memory with none of
/// the operands before it. The runtime checks that only of dense tensors.
void Call::checkApart(int64_t index) const {
  auto overlapsResult = [&](const std::optional<Array> &array) {
    const auto &parts = operands[index].arrays;
    return array && std::any_of(parts.begin(), parts.end(), [&](auto &part) {
             return part && part->isPacked(1) && part->overlaps(*array);
           });
  };
  for (int64_t i = 0; i < index; ++i)
    if (std::any_of(operands[i].arrays.begin(), operands[i].arrays.end(),
                    overlapsResult))
      refuseOverlap(index, i);
}

/// Nor does a pool that is written share memory with an argument that is no
/// pool, or start where another that is written does.
void Call::checkInputsApart(int64_t index) const {
  const VortexParameterInfo &pool = function.parameters[index];
  if (pool.kind != VORTEX_PARAMETER_PAGED || pool.access == VORTEX_ACCESS_READ)
    return;
  const std::optional<Array> &written = operands[index].arrays[0];
  for (int64_t i = 0; i < function.info.numArguments; ++i) {
    const std::optional<Array> &input = operands[i].arrays[0];
    if (!input || !written || i == index)
      continue;
    const VortexParameterInfo &other = function.parameters[i];
    bool clashes =
        other.kind != VORTEX_PARAMETER_PAGED ||
        (other.access != VORTEX_ACCESS_READ && input->data == written->data);
    if (clashes && input->overlaps(*written))
      refuseOverlap(index, i);
  }
}

void Call::refuseOverlap(int64_t written, int64_t other) const {
  throw std::invalid_argument(quote(function.parameters[written].name) +
                              " is written, so it must not overlap " +
                              quote(function.parameters[other].name));
}

void Call::noteSizes(int64_t index) {
  const VortexParameterInfo &parameter = function.parameters[index];
  const Operand &operand = operands[index];
  auto need = [](int64_t &capacity, int64_t size) {
    capacity = std::max(capacity, size);
  };
  if (operand.table) {
    need(needed.rows, operand.rows);
    need(needed.pages, operand.pages);
    return;
  }
  const Array &array = *operand.arrays[0];
  if (parameter.kind == VORTEX_PARAMETER_SLOTS)
    need(needed.tokens, operand.rows);
  needed.includeShape(parameter, array.shape.data());
  if (parameter.partitionsSymbol >= 0 && array.rank == 0 &&
      array.device == VORTEX_DEVICE_CPU) {
    // An `i32` fills the low half.
    int64_t partitions = 0;
    std::memcpy(&partitions, array.data, getTypeBytes(array.type));
    need(needed.symbols[parameter.partitionsSymbol], partitions);
  }
}

void Call::findStream() {
  for (int64_t i = 0; !model && i < function.info.numArguments; ++i)
    if (operands[i].arrays[0]->device == context.info.device)
      model = &*operands[i].arrays[0];
  if (!model || !context.isCuda() || model->device != VORTEX_DEVICE_CUDA)
    return;
  std::optional<void *> current = model->getStream();
  stream = current.value_or(nullptr);
  // A library without a current stream cannot wait for ours.
  mustWait |= !current;
}

/// `shape` is the runtime's, in which each KV head has a row.
nb::object Call::makeArray(VortexElementType type, Shape shape,
                           bool foldsHeads) const {
  const Array *sibling = nullptr;
  for (int64_t i = 0; model && model->isTorch && i < function.info.numArguments;
       ++i) {
    const Array &array = *operands[i].arrays[0];
    if (!array.isTorch || array.type != type || array.device != model->device ||
        array.ordinal != model->ordinal)
      continue;
    if (&array == model && array.rank == shape.rank &&
        array.shape == shape.sizes && array.isPacked(1) &&
        function.parameters[i].kind != VORTEX_PARAMETER_PAGED)
      return array.makeEmptyLike();
    sibling = &array;
  }

  if (foldsHeads) {
    shape.sizes[0] /= function.kvHeads;
    shape.sizes[1] *= function.kvHeads;
  }
  nb::list sizes;
  for (int32_t axis = 0; axis < shape.rank; ++axis)
    sizes.append(shape.sizes[axis]);
  if (sibling)
    return sibling->makeEmpty(sizes);
  nb::object like =
      model ? model->object : nb::str(context.formatPlace().c_str());
  return getHelper("empty_like")(like, sizes, getTypeName(type));
}

nb::object Call::allocate(int64_t index, VortexProfile *profile) {
  const VortexParameterInfo &parameter = function.parameters[index];
  if (parameter.kind == VORTEX_PARAMETER_DENSE) {
    Shape shape = {parameter.rank, {}};
    int64_t arguments = function.info.numArguments;
    check(vortexProfileGetResultShape(profile, index - arguments, bound.data(),
                                      arguments, shape.sizes.data()));
    return makeArray(parameter.elementType, shape);
  }

  auto [rows, pages] = getTableSize(parameter);
  if (parameter.kind == VORTEX_PARAMETER_TABLE)
    return nb::make_tuple(
        makeArray(VORTEX_TYPE_I32, {1, {2 * rows + 1 + pages}}), rows, 0);
  bool isBatched = parameter.kind == VORTEX_PARAMETER_BATCHED;
  return makeArray(
      parameter.elementType,
      {3, {isBatched ? rows : pages, parameter.lines, parameter.columns}},
      isBatched && function.kvHeads != 0);
}

void Call::execute(VortexProfile *profile) {
  auto launch = [&] {
    VortexStatus status = vortexProfileExecute(
        profile, bound.data(), static_cast<int64_t>(bound.size()), stream);
    if (status == VORTEX_SUCCESS && mustWait)
      return vortexContextSynchronize(context.handle.get(), stream);
    return status;
  };
  // On a GPU the call is short, and the interpreter's lock guards the profile.
  if (context.isCuda())
    return check(launch());
  VortexStatus status = VORTEX_SUCCESS;
  {
    nb::gil_scoped_release release;
    std::lock_guard lock(*function.running);
    status = launch();
  }
  check(status);
}

nb::list Call::run(std::vector<Argument> &arguments, nb::handle results,
                   int64_t largestPage) {
  int64_t numArguments = function.info.numArguments;
  if (static_cast<int64_t>(arguments.size()) != numArguments)
    throw nb::type_error("wrong number of arguments");
  for (int64_t i = 0; i < numArguments; ++i) {
    bind(i, arguments[i]);
    noteSizes(i);
  }
  for (int64_t i = 0; i < numArguments; ++i) {
    checkRows(i);
    checkInputsApart(i);
    if (largestPage >= 0)
      checkPool(i, largestPage);
  }
  findStream();
  VortexProfile *profile = function.getProfile(stream, needed);

  nb::list values;
  for (int64_t i = 0; i < function.info.numResults; ++i) {
    Argument result = {results.is_none() ? nb::none() : nb::object(results[i])};
    bool isGiven = !result.value.is_none();
    operands[numArguments + i].isNew = !isGiven;
    if (!isGiven)
      result.value = allocate(numArguments + i, profile);
    bind(numArguments + i, result);
    checkRows(numArguments + i);
    if (isGiven)
      checkApart(numArguments + i);
    values.append(result.value);
  }
  execute(profile);
  return values;
}

nb::list Function::call(const nb::tuple &arguments, nb::handle results) {
  std::vector<Argument> unread;
  unread.reserve(arguments.size());
  for (nb::handle value : arguments)
    unread.push_back({nb::borrow(value)});
  return run(std::move(unread), results, /*largestPage=*/-1);
}

nb::list Function::run(std::vector<Argument> arguments, nb::handle results,
                       int64_t largestPage) {
  return Call(*this).run(arguments, results, largestPage);
}
