//===- RandomInputs.cpp - Seeded valid inputs for any function ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RandomInputs.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/MathExtras.h"

#include <cstring>
#include <random>

using namespace llvm;
using namespace vortex::tools;

/// `a * b + c`, or the largest size if that overflows, which is refused later.
static int64_t multiplyAdd(int64_t a, int64_t b, int64_t c = 0) {
  return static_cast<int64_t>(
      std::min<uint64_t>(SaturatingMultiplyAdd<uint64_t>(a, b, c), INT64_MAX));
}

/// The elements of a strided pool's storage.
static int64_t getStorageSize(const VortexParameterInfo &pool, int64_t tiles) {
  int64_t groups = divideCeilSigned(tiles, pool.heads);
  if (groups == 0)
    return 0;
  int64_t size = multiplyAdd(pool.lines - 1, pool.strides[2], pool.columns);
  size = multiplyAdd(pool.heads - 1, pool.strides[1], size);
  return multiplyAdd(groups - 1, pool.strides[0], size);
}

/// The most pages that every pool can hold. Only a pool whose page axis is not
/// the outermost has a limit.
static int64_t getMostPages(const Signature &signature) {
  int64_t most = INT64_MAX;
  for (const VortexParameterInfo &pool : signature.getArguments()) {
    if (pool.heads == 0)
      continue;
    for (auto [size, stride] : {std::pair(pool.heads, pool.strides[1]),
                                std::pair(pool.lines, pool.strides[2])})
      if (size > 1 && stride > pool.strides[0])
        most =
            std::min(most, multiplyAdd(stride / pool.strides[0], pool.heads));
  }
  return most;
}

static Error blame(const VortexParameterInfo &argument, Error error) {
  return createStringError("cannot make '" + Twine(argument.name) +
                           "': " + toString(std::move(error)));
}

namespace {
class Generator {
public:
  Generator(const Signature &signature, const RandomOptions &options)
      : signature(signature), options(options), engine(options.seed) {}

  Expected<TensorMap> run() {
    if (Error error = checkMemory())
      return error;
    for (auto [index, argument] : enumerate(signature.getArguments()))
      if (Error error = addArgument(static_cast<int64_t>(index), argument))
        return blame(argument, std::move(error));
    return std::move(inputs);
  }

private:
  /// The standard's distributions differ between libraries; its engines don't.
  int64_t below(int64_t bound) {
    return static_cast<int64_t>(engine() % static_cast<uint64_t>(bound));
  }

  Expected<HostTensor &> add(const Twine &key, VortexElementType type,
                             ArrayRef<int64_t> shape) {
    Expected<HostTensor> tensor =
        HostTensor::create(ElementType::get(type), shape);
    if (!tensor)
      return tensor.takeError();
    return inputs[key.str()] = std::move(*tensor);
  }

  void fillWithPermutation(HostTensor &vector) {
    for (int64_t i = 0; i < vector.shape[0]; ++i) {
      int64_t other = below(i + 1);
      vector.setInteger(i, vector.getInteger(other));
      vector.setInteger(other, i);
    }
  }

  /// The largest page size among the tables that come from slots.
  int64_t getPageSize(int64_t slots) const {
    int64_t pageSize = 1;
    for (const VortexTableInfo &table : signature.tables)
      if (table.parameter == slots)
        pageSize = std::max(pageSize, table.pageSize);
    return pageSize;
  }

  int64_t getTiles(const VortexParameterInfo &argument,
                   const VortexTableInfo &table) const;
  SmallVector<int64_t> getDenseShape(const VortexParameterInfo &argument) const;
  SmallVector<int64_t> getShape(const VortexParameterInfo &argument) const;
  Error checkMemory() const;
  Error addArgument(int64_t index, const VortexParameterInfo &argument);
  Error addTable(const VortexParameterInfo &argument);
  Error addSlots(const VortexParameterInfo &argument, int64_t pageSize);
  Error addCount(const VortexParameterInfo &argument);
  Error addTensor(const VortexParameterInfo &argument);

  const Signature &signature;
  RandomOptions options;
  std::mt19937_64 engine;
  TensorMap inputs;
};
} // namespace

Error Generator::addArgument(int64_t index,
                             const VortexParameterInfo &argument) {
  if (argument.kind == VORTEX_PARAMETER_TABLE)
    return addTable(argument);
  if (argument.kind == VORTEX_PARAMETER_SLOTS)
    return addSlots(argument, getPageSize(index));
  if (argument.kind == VORTEX_PARAMETER_SCALAR &&
      !ElementType::get(argument.elementType).semantics)
    return addCount(argument);
  return addTensor(argument);
}

Error Generator::addTable(const VortexParameterInfo &argument) {
  StringRef name = argument.name;
  int64_t rows = options.rows, pages = rows ? options.pages : 0;

  Expected<HostTensor &> indptr =
      add(name + kIndptr, VORTEX_TYPE_I32, {rows + 1});
  if (!indptr)
    return indptr.takeError();
  MutableArrayRef<int32_t> cuts(
      reinterpret_cast<int32_t *>(indptr->data.data()), rows + 1);
  for (int32_t &cut : cuts.drop_front())
    cut = static_cast<int32_t>(below(pages + 1));
  cuts.back() = static_cast<int32_t>(pages);
  sort(cuts);
  for (int64_t row = 1; options.evenRows && row < rows; ++row)
    cuts[row] = static_cast<int32_t>(pages * row / rows);

  Expected<HostTensor &> indices =
      add(name + kIndices, VORTEX_TYPE_I32, {pages});
  if (!indices)
    return indices.takeError();
  fillWithPermutation(*indices);

  Expected<HostTensor &> lengths =
      add(name + kLastPageLen, VORTEX_TYPE_I32, {rows});
  if (!lengths)
    return lengths.takeError();
  int64_t full = std::min<int64_t>(argument.pageSize, INT32_MAX);
  for (int64_t row = 0; row < rows; ++row)
    lengths->setInteger(row, options.evenRows ? full : 1 + below(full));
  return Error::success();
}

Error Generator::addSlots(const VortexParameterInfo &argument,
                          int64_t pageSize) {
  int64_t limit =
      argument.elementType == VORTEX_TYPE_I32 ? INT32_MAX : INT64_MAX - 1;
  if (multiplyAdd(options.tokens, pageSize) > limit)
    return createStringError(Twine(options.tokens) + " pages of " +
                             Twine(pageSize) + " slots overflow its type");
  Expected<HostTensor &> slots =
      add(argument.name, argument.elementType, {options.tokens});
  if (!slots)
    return slots.takeError();
  fillWithPermutation(*slots);
  for (int64_t i = 0; i < options.tokens; ++i) {
    int64_t line = below(2) ? pageSize - 1 : below(pageSize);
    slots->setInteger(i, slots->getInteger(i) * pageSize + line);
  }
  return Error::success();
}

/// An integer scalar most often counts something, so it is small and positive.
Error Generator::addCount(const VortexParameterInfo &argument) {
  constexpr int64_t kLargest = 8;
  Expected<HostTensor &> count = add(argument.name, argument.elementType, {});
  if (!count)
    return count.takeError();
  count->setInteger(0, 1 + below(kLargest));
  return Error::success();
}

int64_t Generator::getTiles(const VortexParameterInfo &argument,
                            const VortexTableInfo &table) const {
  if (!signature.isOverSlots(table))
    return argument.kind == VORTEX_PARAMETER_BATCHED ? options.rows
                                                     : options.pages;
  int64_t perHead = options.tokens;
  if (argument.kind == VORTEX_PARAMETER_PAGED)
    perHead = divideCeilSigned(
        multiplyAdd(options.tokens, getPageSize(table.parameter)),
        table.pageSize);
  return multiplyAdd(perHead, table.kvHeads);
}

SmallVector<int64_t>
Generator::getDenseShape(const VortexParameterInfo &argument) const {
  constexpr int64_t kDefaultSize = 128, kFree = -1;
  SmallVector<int64_t> symbols(signature.numSymbols, kFree);
  for (const VortexParameterInfo &other : signature.parameters)
    for (int64_t axis = 0; axis < other.rank; ++axis)
      if (other.symbols[axis] >= 0 && other.shape[axis] >= 0 &&
          other.divisors[axis] == 1)
        symbols[other.symbols[axis]] = other.shape[axis];
  for (const VortexParameterInfo &other : signature.getArguments()) {
    if (other.partitionsSymbol >= 0)
      symbols[other.partitionsSymbol] = 1;
    if (other.rank > 0 && other.numTables > 0 && other.symbols[0] >= 0)
      symbols[other.symbols[0]] =
          signature.isOverSlots(signature.tables[other.tables[0]])
              ? options.tokens
              : options.rows;
  }
  ArrayRef<int64_t> sizes = options.sizes;
  int64_t size = kDefaultSize;
  for (int64_t &symbol : symbols) {
    if (symbol != kFree)
      continue;
    if (!sizes.empty())
      size = sizes.consume_front();
    symbol = size;
  }

  SmallVector<int64_t> shape(ArrayRef(argument.shape, argument.rank));
  for (int64_t axis = 0; axis < argument.rank; ++axis)
    if (shape[axis] < 0 && argument.symbols[axis] >= 0)
      shape[axis] = divideCeilSigned(symbols[argument.symbols[axis]],
                                     argument.divisors[axis]);
  return shape;
}

SmallVector<int64_t>
Generator::getShape(const VortexParameterInfo &argument) const {
  int64_t tiles = 0;
  for (int64_t table : ArrayRef(argument.tables, argument.numTables))
    tiles = std::max(tiles, getTiles(argument, signature.tables[table]));
  SmallVector<int64_t> shape = {tiles, argument.lines, argument.columns};
  if (argument.heads != 0 && argument.kind == VORTEX_PARAMETER_PAGED)
    shape = {getStorageSize(argument, tiles)};
  else if (argument.heads != 0)
    shape[0] =
        multiplyAdd(divideCeilSigned(tiles, argument.heads), argument.heads);
  if (argument.kind == VORTEX_PARAMETER_DENSE ||
      argument.kind == VORTEX_PARAMETER_SCALAR)
    shape = getDenseShape(argument);
  return shape;
}

/// Shuffling a large table takes minutes, so its tensors must be known to fit.
Error Generator::checkMemory() const {
  int64_t total = 0;
  for (const VortexParameterInfo &argument : signature.getArguments()) {
    if (argument.kind == VORTEX_PARAMETER_TABLE ||
        argument.kind == VORTEX_PARAMETER_SLOTS)
      continue;
    auto bytes =
        static_cast<int64_t>(ElementType::get(argument.elementType).bytes);
    for (int64_t size : getShape(argument))
      bytes = multiplyAdd(bytes, std::max<int64_t>(size, 0));
    if (Error error = reserveHostMemory(bytes)) {
      releaseHostMemory(total);
      return blame(argument, std::move(error));
    }
    total += bytes;
  }
  releaseHostMemory(total);
  return Error::success();
}

Error Generator::addTensor(const VortexParameterInfo &argument) {
  SmallVector<int64_t> shape = getShape(argument);
  if (is_contained(shape, -1))
    return createStringError(
        "its size is computed from those of other arguments; give --inputs");
  Expected<HostTensor &> tensor =
      add(argument.name, argument.elementType, shape);
  if (!tensor)
    return tensor.takeError();

  // These are budgets, by which rows would differ again.
  if (options.evenRows && argument.kind == VORTEX_PARAMETER_DENSE &&
      argument.numTables > 0 && argument.elementType == VORTEX_TYPE_I32) {
    for (int64_t row = 0; row < tensor->getNumElements(); ++row)
      tensor->setInteger(row, INT32_MAX);
    return Error::success();
  }

  // Rounding each element would take seconds on a large pool, so elements are
  // drawn from a few thousand rounded values.
  constexpr int kChoiceBits = 12;
  const ElementType &type = ElementType::get(argument.elementType);
  std::vector<uint64_t> choices(1 << kChoiceBits);
  for (uint64_t &choice : choices) {
    if (!type.semantics) {
      choice = static_cast<uint64_t>(below(256) - 128);
      continue;
    }
    APFloat value(static_cast<double>(engine() >> 11) * 0x1p-52 - 1);
    bool inexact = false;
    value.convert(*type.semantics, APFloat::rmNearestTiesToEven, &inexact);
    choice = value.bitcastToAPInt().getZExtValue();
  }
  // With a constant size, a copy is one instruction.
  auto draw = [&](auto element) {
    uint64_t bits = 0;
    char *data = tensor->data.data();
    for (int64_t i = 0, size = tensor->getNumElements(); i < size; ++i) {
      bits = i % (64 / kChoiceBits) == 0 ? engine() : bits >> kChoiceBits;
      std::memcpy(data + i * sizeof(element),
                  &choices[bits % (1 << kChoiceBits)], sizeof(element));
    }
  };
  if (type.bytes == 1)
    draw(uint8_t{});
  else if (type.bytes == 2)
    draw(uint16_t{});
  else if (type.bytes == 4)
    draw(uint32_t{});
  else
    draw(uint64_t{});
  return Error::success();
}

Expected<TensorMap>
vortex::tools::makeRandomInputs(const Signature &signature,
                                const RandomOptions &options) {
  SmallVector<std::pair<const char *, int64_t>> flags = {
      {"--rows", options.rows},
      {"--pages", options.pages},
      {"--tokens", options.tokens}};
  for (int64_t size : options.sizes)
    flags.emplace_back("--sizes", size);
  for (auto [flag, size] : flags)
    if (size < 0 || size > INT32_MAX)
      return createStringError(Twine(flag) + " must be between 0 and " +
                               Twine(INT32_MAX) + ", but is " + Twine(size));

  RandomOptions fitted = options;
  int64_t mostPages = getMostPages(signature);
  fitted.pages = std::min(fitted.pages, mostPages);
  for (const VortexTableInfo &table : signature.tables)
    if (signature.isOverSlots(table))
      fitted.tokens = std::min(fitted.tokens, mostPages / table.kvHeads);
  return Generator(signature, fitted).run();
}
