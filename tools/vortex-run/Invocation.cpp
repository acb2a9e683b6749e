//===- Invocation.cpp - One function with its operands on a device --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Invocation.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace vortex::tools;

//===----------------------------------------------------------------------===//
// Inputs
//===----------------------------------------------------------------------===//

static Expected<const HostTensor &> findInput(const TensorMap &inputs,
                                              const std::string &key) {
  auto found = inputs.find(key);
  if (found != inputs.end())
    return found->second;
  constexpr size_t kMostShown = 20;
  SmallVector<StringRef> keys(make_first_range(inputs));
  if (keys.size() > kMostShown) {
    keys.truncate(kMostShown);
    keys.push_back("...");
  }
  return createStringError("the inputs have no tensor '" + key +
                           "'; they have " +
                           (keys.empty() ? "none" : join(keys, ", ")));
}

/// Reads a vector of I32 or I64 as `type`, if every entry fits.
static Expected<HostTensor> readIntegers(const TensorMap &inputs,
                                         const std::string &key,
                                         VortexElementType type) {
  Expected<const HostTensor &> input = findInput(inputs, key);
  if (!input)
    return input.takeError();
  if ((input->type != "I32" && input->type != "I64") ||
      input->shape.size() != 1)
    return createStringError("'" + key +
                             "' must be a vector of I32 or I64, but is " +
                             input->describe());
  Expected<HostTensor> result =
      HostTensor::create(ElementType::get(type), input->shape);
  if (!result)
    return result;
  for (int64_t i = 0; i < input->shape[0]; ++i) {
    int64_t entry = input->getInteger(i);
    if (type == VORTEX_TYPE_I32 && !isInt<32>(entry))
      return createStringError("entry " + Twine(i) + " of '" + key + "' is " +
                               Twine(entry) +
                               ", which does not fit in 32 bits");
    result->setInteger(i, entry);
  }
  return result;
}

static const int32_t *getEntries(const HostTensor &vector) {
  return reinterpret_cast<const int32_t *>(vector.data.data());
}

Error Invocation::addTable(const VortexParameterInfo &parameter,
                           const TensorMap &inputs, Value &value) {
  std::string name = parameter.name;
  auto read = [&](const char *array, HostTensor &into) {
    return readIntegers(inputs, name + array, VORTEX_TYPE_I32).moveInto(into);
  };
  HostTensor indptr, indices, lastPageLen;
  if (Error error = read(kIndptr, indptr))
    return error;
  if (Error error = read(kIndices, indices))
    return error;

  auto data = makeStruct<VortexPageTableData>();
  data.rows = indptr.shape[0] - 1;
  data.indptr = getEntries(indptr);
  data.numIndices = indices.shape[0];
  data.indices = getEntries(indices);
  if (data.rows < 0)
    return createStringError(
        "'" + name + kIndptr +
        "' must have one more entry than there are rows, but is empty");
  if (inputs.count(name + kLastPageLen)) {
    if (Error error = read(kLastPageLen, lastPageLen))
      return error;
    if (lastPageLen.shape[0] != data.rows)
      return createStringError(
          "'" + name + kLastPageLen + "' must have an entry for each of the " +
          Twine(data.rows) + " rows, but has " + Twine(lastPageLen.shape[0]));
    data.lastPageLen = getEntries(lastPageLen);
  }

  VortexPageTable *table = nullptr;
  if (vortexPageTableCreate(context, &data, parameter.pageSize, 0, &table))
    return createStringError("page table '" + name +
                             "': " + vortexGetLastError());
  value.table.reset(table);
  value.rows = data.rows;
  value.pages = data.indptr[data.rows];
  return Error::success();
}

Error Invocation::allocate(Array &array, VortexElementType type,
                           ArrayRef<int64_t> shape) {
  std::optional<int64_t> bytes =
      getTensorBytes(shape, ElementType::get(type).bytes);
  if (!bytes)
    return createStringError("the size of a result overflows");
  if (device.device == VORTEX_DEVICE_CPU)
    if (Error error = reserveHostMemory(*bytes))
      return error;
  VortexBuffer *buffer = nullptr;
  if (Error error = toError(vortexBufferCreate(context, *bytes, &buffer)))
    return error;
  array.buffer.reset(buffer);
  array.shape.assign(shape);
  array.tensor = makeStruct<VortexTensor>();
  array.tensor.data = vortexBufferGetData(buffer);
  array.tensor.device = device.device;
  array.tensor.ordinal = device.ordinal;
  array.tensor.elementType = type;
  array.tensor.rank = static_cast<int32_t>(shape.size());
  array.tensor.shape = array.shape.data();
  return Error::success();
}

Error Invocation::addScalar(const VortexParameterInfo &parameter,
                            const TensorMap &inputs, Value &value) {
  Expected<const HostTensor &> input = findInput(inputs, parameter.name);
  if (!input)
    return input.takeError();
  StringRef type = ElementType::get(parameter.elementType).name;
  if (input->type != type || !input->shape.empty())
    return createStringError("the scalar '" + Twine(parameter.name) +
                             "' must be " + type + "[], but is " +
                             input->describe());
  value.scalar = *input;
  VortexTensor &tensor = value.arrays[0].tensor = makeStruct<VortexTensor>();
  tensor.data = value.scalar.data.data();
  tensor.elementType = parameter.elementType;
  return Error::success();
}

Error Invocation::addTensor(const VortexParameterInfo &parameter,
                            const TensorMap &inputs, Value &value) {
  auto upload = [&](const HostTensor &input, ArrayRef<int64_t> shape) -> Error {
    Array &array = value.arrays[0];
    if (Error error = allocate(array, parameter.elementType, shape))
      return error;
    return toError(vortexBufferWrite(array.buffer.get(), 0, input.data.data(),
                                     static_cast<int64_t>(input.data.size()),
                                     nullptr));
  };

  if (parameter.kind == VORTEX_PARAMETER_SCALAR)
    return addScalar(parameter, inputs, value);
  if (parameter.kind == VORTEX_PARAMETER_SLOTS) {
    Expected<HostTensor> slots =
        readIntegers(inputs, parameter.name, parameter.elementType);
    if (!slots)
      return slots.takeError();
    value.rows = slots->shape[0];
    return upload(*slots, slots->shape);
  }

  Expected<const HostTensor &> input = findInput(inputs, parameter.name);
  if (!input)
    return input.takeError();
  StringRef type = ElementType::get(parameter.elementType).name;
  if (input->type != type)
    return createStringError("'" + Twine(parameter.name) +
                             "' must have element type " + type + ", but is " +
                             input->describe());
  value.fileShape = input->shape;
  // A file holds a strided pool's raw storage, in any shape.
  if (parameter.kind == VORTEX_PARAMETER_PAGED && parameter.heads != 0)
    return upload(*input, {input->getNumElements()});
  return upload(*input, input->shape);
}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

Invocation::Extent Invocation::getExtent(int64_t table) const {
  const VortexTableInfo &info = signature.tables[table];
  const Value &source = values[info.parameter];
  Extent extent = {source.rows, source.pages};
  if (signature.isOverSlots(info))
    extent = {source.rows * info.kvHeads, source.rows * info.kvHeads};
  if (auto known = selectedPages.find(table); known != selectedPages.end())
    extent.tiles = known->second;
  return extent;
}

Error Invocation::addDenseResult(const VortexParameterInfo &parameter,
                                 Value &value) {
  int64_t result =
      static_cast<int64_t>(operands.size()) - signature.numArguments;
  SmallVector<int64_t> shape(parameter.rank);
  if (Error error = toError(
          vortexProfileGetResultShape(profile.get(), result, operands.data(),
                                      signature.numArguments, shape.data())))
    return error;
  return allocate(value.arrays[0], parameter.elementType, shape);
}

Error Invocation::addResult(const VortexParameterInfo &parameter,
                            Value &value) {
  if (parameter.kind == VORTEX_PARAMETER_DENSE)
    return addDenseResult(parameter, value);
  auto size = makeStruct<VortexResultSize>();
  if (Error error = toError(vortexProfileGetResultSize(
          profile.get(),
          static_cast<int64_t>(operands.size()) - signature.numArguments,
          &size)))
    return error;
  auto [rows, tiles] = getExtent(parameter.tables[0]);
  tiles = std::min(tiles, size.tiles);
  if (parameter.kind != VORTEX_PARAMETER_TABLE)
    return allocate(value.arrays[0], parameter.elementType,
                    {parameter.kind == VORTEX_PARAMETER_BATCHED ? rows : tiles,
                     parameter.lines, parameter.columns});

  int64_t sizes[] = {rows + 1, tiles, rows};
  for (auto [array, size] : zip_equal(value.arrays, sizes))
    if (Error error = allocate(array, VORTEX_TYPE_I32, {size}))
      return error;
  VortexPageTable *table = nullptr;
  VortexStatus status = vortexPageTableCreateView(
      context, &value.arrays[0].tensor, &value.arrays[1].tensor,
      &value.arrays[2].tensor, &table);
  value.table.reset(table);
  return toError(status);
}

Expected<Outputs> Invocation::readOutputs() const {
  Outputs outputs;
  auto read = [&](const std::string &key, const Array &array,
                  ArrayRef<int64_t> shape) -> Error {
    auto [entry, isNew] = outputs.tensors.try_emplace(key);
    if (!isNew)
      return createStringError("two outputs have the key '" + key + "'");
    HostTensor &tensor = entry->second;
    if (Error error = HostTensor::create(
                          ElementType::get(array.tensor.elementType), shape)
                          .moveInto(tensor))
      return error;
    return toError(vortexBufferRead(array.buffer.get(), 0, tensor.data.data(),
                                    static_cast<int64_t>(tensor.data.size()),
                                    nullptr));
  };
  auto readValue = [&](const VortexParameterInfo &parameter,
                       const Value &value) -> Error {
    std::string name = parameter.name;
    const auto &[first, indices, lastPageLen] = value.arrays;
    if (parameter.kind == VORTEX_PARAMETER_BATCHED)
      outputs.batched.insert(name);
    if (parameter.kind == VORTEX_PARAMETER_DENSE) {
      outputs.dense.insert(name);
    } else if (parameter.access == VORTEX_ACCESS_READ_WRITE) {
      outputs.pools.insert(name);
      return read(name, first, value.fileShape);
    }
    if (parameter.kind == VORTEX_PARAMETER_RAGGED)
      return read(name, first,
                  {getExtent(parameter.tables[0]).tiles, parameter.lines,
                   parameter.columns});
    if (parameter.kind != VORTEX_PARAMETER_TABLE)
      return read(name, first, first.shape);
    if (Error error = read(name + kIndptr, first, first.shape))
      return error;
    int64_t pages =
        outputs.tensors[name + kIndptr].getInteger(first.shape[0] - 1);
    if (Error error = read(name + kIndices, indices, {pages}))
      return error;
    return read(name + kLastPageLen, lastPageLen, lastPageLen.shape);
  };

  for (auto [parameter, value] : zip_equal(signature.parameters, values))
    if (parameter.access != VORTEX_ACCESS_READ)
      if (Error error = readValue(parameter, value))
        return error;
  outputs.hasFp8Argument =
      any_of(signature.getArguments(), [](const VortexParameterInfo &argument) {
        return argument.elementType == VORTEX_TYPE_F8E4M3FN ||
               argument.elementType == VORTEX_TYPE_F8E5M2;
      });
  return outputs;
}

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

void Invocation::releaseProfile() {
  if (profile && device.device == VORTEX_DEVICE_CPU)
    releaseHostMemory(getWorkspaceBytes());
  profile.reset();
}

Error Invocation::createProfile(VortexModule *module) {
  releaseProfile();
  auto options = makeStruct<VortexProfileOptions>();
  std::vector<int64_t> symbols(signature.numSymbols);
  options.numSymbols = signature.numSymbols;
  options.symbols = symbols.data();
  for (auto [argument, value] : zip(signature.getArguments(), values)) {
    int64_t &rows =
        argument.kind == VORTEX_PARAMETER_SLOTS ? options.tokens : options.rows;
    rows = std::max(rows, value.rows);
    options.pages = std::max(options.pages, value.pages);
    if (argument.partitionsSymbol >= 0)
      symbols[argument.partitionsSymbol] =
          std::max<int64_t>(value.scalar.getInteger(0), 1);
    for (auto [symbol, size] :
         zip(ArrayRef(argument.symbols, argument.rank), value.fileShape))
      if (symbol >= 0)
        symbols[symbol] = std::max(symbols[symbol], size);
  }
  VortexProfile *created = nullptr;
  if (Error error = toError(
          vortexProfileCreate(module, signature.function, &options, &created)))
    return error;
  profile.reset(created);
  return reserveHostMemory(
      device.device == VORTEX_DEVICE_CPU ? getWorkspaceBytes() : 0);
}

Error Invocation::prepare(VortexModule *module, const TensorMap &inputs) {
  for (auto [argument, value] : zip(signature.getArguments(), values))
    if (Error error = argument.kind == VORTEX_PARAMETER_TABLE
                          ? addTable(argument, inputs, value)
                          : addTensor(argument, inputs, value))
      return error;
  if (Error error = createProfile(module))
    return error;

  for (auto [parameter, value] : zip_equal(signature.parameters, values)) {
    if (parameter.access == VORTEX_ACCESS_RESULT)
      if (Error error = addResult(parameter, value))
        return error;
    auto operand = makeStruct<VortexOperand>();
    operand.table = value.table.get();
    operand.tensor = value.table ? nullptr : &value.arrays[0].tensor;
    operands.push_back(operand);
  }
  return Error::success();
}

Error Invocation::reset(const TensorMap &inputs) {
  for (auto [parameter, value] : zip_equal(signature.parameters, values)) {
    for (Array &array : value.arrays) {
      if (parameter.access == VORTEX_ACCESS_READ || !array.buffer)
        continue;
      int64_t bytes =
          getTensorBytes(array.shape,
                         ElementType::get(array.tensor.elementType).bytes)
              .value_or(0);
      bool isResult = parameter.access == VORTEX_ACCESS_RESULT;
      std::string ones(isResult ? bytes : 0, '\xFF');
      const std::string &data =
          isResult ? ones : inputs.at(parameter.name).data;
      if (Error error = toError(vortexBufferWrite(array.buffer.get(), 0,
                                                  data.data(), bytes, nullptr)))
        return error;
    }
  }
  return Error::success();
}

Error Invocation::run() {
  if (Error error = toError(
          vortexProfileExecute(profile.get(), operands.data(),
                               static_cast<int64_t>(operands.size()), nullptr)))
    return error;
  if (Error error = toError(vortexContextSynchronize(context, nullptr)))
    return error;
  for (auto [index, table] : enumerate(signature.tables))
    if (auto number = static_cast<int64_t>(index); table.isSelection)
      if (Error error = toError(vortexProfileReadSelectedPages(
              profile.get(), number, nullptr, &selectedPages[number])))
        return error;
  return Error::success();
}

Expected<double> Invocation::measure() {
  auto getMedian = [&](int64_t repeats,
                       int64_t numSamples) -> Expected<double> {
    std::vector<double> samples(numSamples);
    if (Error error =
            toError(vortexProfileTime(profile.get(), operands.data(),
                                      static_cast<int64_t>(operands.size()),
                                      repeats, samples.data(), numSamples)))
      return error;
    sort(samples);
    return samples[numSamples / 2];
  };

  // Each sample should be long enough to hide the cost of timing it.
  constexpr double kSampleSeconds = 2e-3, kMostRepeats = 100;
  Expected<double> estimate = getMedian(1, 3);
  if (!estimate)
    return estimate;
  double repeats =
      std::clamp(kSampleSeconds / std::max(*estimate, 1e-9), 1.0, kMostRepeats);
  return getMedian(static_cast<int64_t>(repeats), 21);
}

int64_t Invocation::getLiveBytes() const {
  int64_t total = 0;
  for (auto [parameter, value] : zip_equal(signature.parameters, values)) {
    int64_t elements = value.rows + value.pages;
    for (int64_t table : ArrayRef(parameter.tables, parameter.numTables)) {
      auto [rows, tiles] = getExtent(table);
      if (parameter.kind == VORTEX_PARAMETER_BATCHED)
        tiles = rows;
      elements = std::max(
          elements,
          getTensorBytes({tiles, parameter.lines, parameter.columns}, 1)
              .value_or(INT64_MAX));
    }
    if (parameter.kind == VORTEX_PARAMETER_DENSE)
      elements = getTensorBytes(value.arrays[0].shape, 1).value_or(0);
    // Rows may share the pages of a small pool.
    if (parameter.kind == VORTEX_PARAMETER_PAGED)
      elements =
          std::min(elements, getTensorBytes(value.fileShape, 1).value_or(0));
    total += elements * ElementType::get(parameter.elementType).bytes;
  }
  return total;
}
