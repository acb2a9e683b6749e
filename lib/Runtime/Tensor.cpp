//===- Tensor.cpp - Checks and copies of the caller's tensors -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tensor.h"
#include "Support.h"

#include <algorithm>
#include <cstring>

using namespace vortex;

namespace {
struct ElementFacts {
  const char *name;
  int64_t bytes;
};
} // namespace

/// In the order of `abi::ElementType` and of `VortexElementType`.
static constexpr ElementFacts kElements[] = {
    {"bf16", 2},   {"f16", 2}, {"f32", 4}, {"f8E4M3FN", 1},
    {"f8E5M2", 1}, {"i32", 4}, {"i64", 8}, {"i8", 1}};

static std::string getElementName(int64_t type) {
  if (type < 0 || type >= static_cast<int64_t>(std::size(kElements)))
    return concat("unknown type ", type);
  return kElements[type].name;
}

std::string vortex::formatList(const int64_t *values, int64_t count) {
  std::string text = "[";
  for (int64_t i = 0; i < count; ++i)
    text += concat(i ? ", " : "", values[i]);
  return text + "]";
}

int64_t vortex::getElementBytes(abi::ElementType type) {
  return kElements[static_cast<int64_t>(type)].bytes;
}

int64_t vortex::getTileBytes(const abi::Parameter &parameter) {
  return checkedMul(
      checkedMul(parameter.lines, parameter.columns, parameter.name),
      getElementBytes(parameter.elementType), parameter.name);
}

int64_t vortex::getAlignment(const abi::Parameter &parameter) {
  return std::max(parameter.alignment, getElementBytes(parameter.elementType));
}

/// The groups of a strided pool that fit in `room` elements, counting only the
/// axes whose stride is below `outerStride`.
static int64_t countGroups(const abi::Parameter &pool, int64_t room,
                           int64_t outerStride = INT64_MAX) {
  int64_t extent = pool.columns;
  for (auto [size, stride] : {std::pair(pool.heads, pool.strides[1]),
                              std::pair(pool.lines, pool.strides[2])})
    if (stride < outerStride)
      extent = checkedAdd(extent, checkedMul(size - 1, stride, pool.name),
                          pool.name);
  if (room < extent)
    return 0;
  return (room - extent) / std::max<int64_t>(pool.strides[0], 1) + 1;
}

/// Where heads or lines lie outside the groups, as in a [head, page, token,
/// dim] pool, a group too many would run into the next head.
static int64_t getMostGroups(const abi::Parameter &pool) {
  int64_t most = INT64_MAX;
  for (auto [size, stride] : {std::pair(pool.heads, pool.strides[1]),
                              std::pair(pool.lines, pool.strides[2])})
    if (size > 1 && stride > pool.strides[0])
      most = std::min(most, countGroups(pool, stride, stride));
  return most;
}

Tensor::Tensor(const VortexTensor &tensor, const abi::Parameter &parameter)
    : parameter(&parameter), data(static_cast<char *>(tensor.data)),
      rank(tensor.rank) {
  const char *name = parameter.name;
  auto wantedType = static_cast<int64_t>(parameter.elementType);
  if (tensor.elementType != wantedType)
    refuse("'", name, "' must have element type ", getElementName(wantedType),
           ", but has ", getElementName(tensor.elementType));
  if (rank < 0 || (rank > 0 && !tensor.shape))
    refuse("'", name, "' has rank ", rank, " and no shape");
  if (parameter.kind == abi::Kind::Dense || parameter.kind == abi::Kind::Scalar)
    checkDenseShape(tensor);
  else
    checkShape(tensor);
  readStrides(tensor);
  if (!data && !empty)
    refuse("'", name, "' has shape ", formatList(shape, rank),
           ", but its data is null");

  size = shape[0];
  if (parameter.kind == abi::Kind::Paged && parameter.heads != 0)
    size = std::min(rank == 1 ? countGroups(parameter, size) : size,
                    getMostGroups(parameter));
}

abi::Buffer Tensor::getBuffer() const {
  if (!takesStrides(*parameter))
    return {data, size};
  if (rank == 4)
    return {data, size, {strides[0], strides[1], strides[2]}};
  int64_t heads = parameter->heads;
  int64_t groupStride = checkedMul(strides[0], heads, parameter->name);
  return {data, size / heads, {groupStride, strides[0], strides[1]}};
}

void Tensor::checkShape(const VortexTensor &tensor) {
  const abi::Parameter &p = *parameter;
  bool isVector = p.kind == abi::Kind::Slots || p.kind == abi::Kind::Table;
  bool isStridedPool = p.kind == abi::Kind::Paged && p.heads != 0;
  const int64_t *sizes = tensor.shape;
  bool matches = false;
  if (rank == 1)
    matches = isVector || isStridedPool;
  else if (rank == 3 && !isVector && !isStridedPool)
    matches = sizes[1] == p.lines && sizes[2] == p.columns;
  else if (rank == 4 && p.heads != 0)
    matches =
        sizes[1] == p.heads && sizes[2] == p.lines && sizes[3] == p.columns;

  if (!matches || sizes[0] < 0) {
    std::string wanted = concat("[?, ", p.lines, ", ", p.columns, "]");
    if (isVector)
      wanted = "[?]";
    else if (p.heads != 0)
      wanted = concat("[?, ", p.heads, ", ", p.lines, ", ", p.columns, "], or ",
                      isStridedPool ? "[?] as raw storage" : wanted);
    refuse("'", p.name, "' must have shape ", wanted, ", but has ",
           formatList(sizes, rank));
  }
  std::copy_n(sizes, rank, shape);
  empty = shape[0] == 0;
}

void Tensor::checkDenseShape(const VortexTensor &tensor) {
  const abi::Parameter &p = *parameter;
  bool matches = rank == p.rank;
  // An axis that depends on symbols is compared later, once they have values.
  for (int axis = 0; matches && axis < rank; ++axis)
    matches = p.shape[axis].symbol == abi::kNone && !p.shape[axis].formula
                  ? tensor.shape[axis] == p.shape[axis].size
                  : tensor.shape[axis] >= 0;
  if (!matches) {
    std::string wanted;
    for (int64_t axis = 0; axis < p.rank; ++axis) {
      int64_t fixed = p.shape[axis].size;
      wanted +=
          concat(axis ? ", " : "", fixed == abi::kNone ? "?" : concat(fixed));
    }
    refuse("'", p.name, "' must have shape [", wanted, "], but has ",
           formatList(tensor.shape, rank));
  }
  std::copy_n(tensor.shape, rank, shape);
  empty = std::count(shape, shape + rank, 0) != 0;
}

void Tensor::readStrides(const VortexTensor &tensor) {
  const char *name = parameter->name;
  int64_t elementBytes = getElementBytes(parameter->elementType);
  int64_t packed = 1, span = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    bool isInType =
        parameter->kind == abi::Kind::Paged && rank == 4 && axis < 3;
    wantedStrides[axis] = isInType ? parameter->strides[axis] : packed;
    // The stride of an axis of size one is never used, and may be anything.
    bool isUsed = !empty && shape[axis] > 1;
    strides[axis] = tensor.strides ? tensor.strides[axis] : packed;
    if (isUsed) {
      int64_t reach = checkedMul(shape[axis] - 1, strides[axis], name);
      span =
          checkedAdd(span, checkedMul(reach, reach < 0 ? -1 : 1, name), name);
    } else {
      strides[axis] = wantedStrides[axis];
    }
    packed = checkedMul(packed, shape[axis], name);
  }
  checkedMul(std::max(packed, span), elementBytes, name);
}

/// The elements of which a stride that a call gives must be a multiple.
static int64_t getStrideStep(const abi::Parameter &parameter) {
  return getAlignment(parameter) / getElementBytes(parameter.elementType);
}

bool Tensor::hasLayout() const {
  if (!takesStrides(*parameter))
    return std::equal(strides, strides + rank, wantedStrides);
  int64_t step = getStrideStep(*parameter);
  return strides[rank - 1] == 1 &&
         std::all_of(strides, strides + rank - 1, [&](int64_t stride) {
           return stride >= 0 && stride % step == 0;
         });
}

bool Tensor::isAligned() const {
  return empty ||
         reinterpret_cast<uintptr_t>(data) % getAlignment(*parameter) == 0;
}

std::string Tensor::describeLayout() const {
  if (!hasLayout() && takesStrides(*parameter))
    return concat("'", parameter->name,
                  "' must have contiguous lines, and other strides that are "
                  "multiples of ",
                  getStrideStep(*parameter), " and not negative, but has ",
                  formatList(strides, rank));
  if (!hasLayout())
    return concat("'", parameter->name, "' must have strides ",
                  formatList(wantedStrides, rank), ", but has ",
                  formatList(strides, rank));
  return concat("'", parameter->name, "' must be aligned to ",
                getAlignment(*parameter), " bytes, but is at address ",
                static_cast<void *>(data));
}

namespace {
/// An axis of a copy, with its strides in bytes.
struct Axis {
  int64_t size = 1, sourceStride = 0, destinationStride = 0;
};
} // namespace

void Tensor::pack(char *destination, int64_t tiles, Device &device,
                  Stream stream) const {
  if (parameter->kind == abi::Kind::Dense)
    tiles = rank == 0 ? 1 : shape[0];
  if (tiles == 0 || empty)
    return;

  // From the inside out, grow a contiguous run, and merge the other axes
  // wherever they continue each other.
  int64_t elementBytes = getElementBytes(parameter->elementType);
  int64_t width = elementBytes;
  Axis axes[kMaxRank];
  int numAxes = 0;
  for (int i = rank - 1; i >= 0; --i) {
    Axis axis = {i == 0 ? tiles : shape[i], strides[i] * elementBytes,
                 wantedStrides[i] * elementBytes};
    if (axis.size == 1)
      continue;
    Axis *inner = numAxes ? &axes[numAxes - 1] : nullptr;
    if (!inner && axis.sourceStride == width)
      width *= axis.size;
    else if (inner && axis.sourceStride % inner->size == 0 &&
             axis.sourceStride / inner->size == inner->sourceStride)
      inner->size *= axis.size;
    else
      axes[numAxes++] = axis;
  }

  // One copy covers the longest axis that can serve as a pitch, and loops cover
  // the rest.
  Axis none, *pitched = &none;
  for (Axis &axis : axes)
    if (axis.size > pitched->size && axis.sourceStride >= width &&
        std::max(axis.sourceStride, axis.destinationStride) <=
            PitchedCopy::kMaxPitch)
      pitched = &axis;
  Axis runs = *pitched;
  pitched->size = 1;

  int64_t copies = 1;
  for (const Axis &axis : axes)
    copies *= axis.size;
  for (int64_t i = 0; i < copies; ++i) {
    PitchedCopy copy = {destination,       data,  runs.destinationStride,
                        runs.sourceStride, width, runs.size};
    int64_t rest = i;
    for (const Axis &axis : axes) {
      copy.destination += rest % axis.size * axis.destinationStride;
      copy.source += rest % axis.size * axis.sourceStride;
      rest /= axis.size;
    }
    device.copy(copy, stream);
  }
}

template <typename T>
static int64_t findLargest(const char *data, int64_t size, int64_t stride) {
  T largest = -1;
  for (int64_t i = 0; i < size; ++i) {
    T entry = 0;
    std::memcpy(&entry, data + i * stride * int64_t{sizeof(T)}, sizeof(T));
    largest = std::max(largest, entry);
  }
  return largest;
}

int64_t Tensor::readScalar() const {
  int64_t bytes = getElementBytes(parameter->elementType);
  uint64_t bits = 0;
  std::memcpy(&bits, data, bytes);
  int64_t unused = 64 - 8 * bytes;
  return static_cast<int64_t>(bits << unused) >> unused;
}

int64_t Tensor::getLargestEntry() const {
  return parameter->elementType == abi::ElementType::I32
             ? findLargest<int32_t>(data, size, strides[0])
             : findLargest<int64_t>(data, size, strides[0]);
}
