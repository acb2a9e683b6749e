//===- Array.cpp - A Python array as a tensor -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Array.h"

#include <nanobind/ndarray.h>

#include <unordered_map>

using namespace vortex::python;
using nb::dlpack::dltensor;
using nb::dlpack::dtype_code;

/// DLPack's `DLPackExchangeAPI`, by which a library describes a tensor without
/// running Python code. Each function returns zero, or sets a Python error.
struct vortex::python::ExchangeApi {
  uint32_t majorVersion, minorVersion;
  const ExchangeApi *previous;
  void *allocate, *exportOwned, *importOwned;
  int (*describe)(void *object, dltensor *tensor);
  int (*getCurrentStream)(int32_t deviceType, int32_t ordinal, void **stream);
};

namespace {
/// NumPy's `PyArrayInterface`. Unlike its DLPack export, this covers the types
/// of ml_dtypes.
struct NumPyInterface {
  static constexpr int kWriteable = 0x400;

  int two, rank;
  char kind;
  int elementBytes, flags;
  intptr_t *shape, *strides;
  void *data;
};

/// DLPack's `DLManagedTensorVersioned`.
struct VersionedTensor {
  static constexpr uint64_t kReadOnly = 1, kCopied = 2;

  uint32_t majorVersion, minorVersion;
  void *manager, *deleter;
  uint64_t flags;
  dltensor tensor;
};

struct ElementType {
  const char *name;
  dtype_code code;
  uint8_t bits;
};

/// How the arrays of one Python class are read.
struct Protocol {
  enum Kind { None, NumPy, Exchange, Capsule } kind = None;
  const ExchangeApi *exchange = nullptr;
  bool isTorch = false;
};
} // namespace

/// In the order of `VortexElementType`.
static constexpr ElementType kTypes[] = {
    {"bfloat16", dtype_code::Bfloat, 16},
    {"float16", dtype_code::Float, 16},
    {"float32", dtype_code::Float, 32},
    {"float8_e4m3fn", dtype_code::Float8_E4M3FN, 8},
    {"float8_e5m2", dtype_code::Float8_E5M2, 8},
    {"int32", dtype_code::Int, 32},
    {"int64", dtype_code::Int, 64},
    {"int8", dtype_code::Int, 8}};

const char *vortex::python::getTypeName(VortexElementType type) {
  return kTypes[type].name;
}

int64_t vortex::python::getTypeBytes(VortexElementType type) {
  return kTypes[type].bits / 8;
}

/// Statics here hold handles and never release them, since their destructors
/// would run after the interpreter's.
nb::object vortex::python::getHelper(const char *name) {
  static nb::handle helpers;
  if (!helpers)
    helpers = nb::module_::import_("vortex_mlir._arrays").release();
  return helpers.attr(name);
}

static Protocol findProtocol(nb::handle type) {
  if (nb::hasattr(type, "__array_struct__") && nb::hasattr(type, "dtype"))
    return {Protocol::NumPy};
  constexpr const char *kCapsuleName = "dlpack_exchange_api";
  nb::object api = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(api.ptr(), kCapsuleName)) {
    const auto *exchange = static_cast<const ExchangeApi *>(
        PyCapsule_GetPointer(api.ptr(), kCapsuleName));
    while (exchange && exchange->majorVersion > 1)
      exchange = exchange->previous;
    if (exchange && exchange->majorVersion == 1 && exchange->describe)
      return {Protocol::Exchange, exchange};
  }
  return {nb::hasattr(type, "__dlpack__") ? Protocol::Capsule : Protocol::None};
}

static Protocol getProtocol(nb::handle object) {
  nb::handle type = object.type();
  static std::unordered_map<PyObject *, Protocol> known;
  if (auto found = known.find(type.ptr()); found != known.end())
    return found->second;
  Protocol protocol = findProtocol(type);
  protocol.isTorch = nb::cast<bool>(getHelper("is_torch")(object));
  return known[type.inc_ref().ptr()] = protocol;
}

std::optional<Array> Array::view(nb::handle object, const char *name) {
  Protocol protocol = getProtocol(object);
  if (protocol.kind == Protocol::None)
    return std::nullopt;
  Array array;
  array.object = nb::borrow(object);
  array.isTorch = protocol.isTorch;
  if (protocol.kind == Protocol::NumPy) {
    array.readNumPy(name);
    return array;
  }
  if (protocol.kind == Protocol::Exchange) {
    dltensor tensor;
    if (protocol.exchange->describe(object.ptr(), &tensor) == 0) {
      array.exchange = protocol.exchange;
      array.readDLPack(&tensor, name);
      return array;
    }
    // The slow way fails with a better message.
    PyErr_Clear();
  }
  array.capsule = getHelper("export")(object, name);
  if (PyCapsule_IsValid(array.capsule.ptr(), "dltensor_versioned")) {
    const auto &versioned = *static_cast<const VersionedTensor *>(
        PyCapsule_GetPointer(array.capsule.ptr(), "dltensor_versioned"));
    if (versioned.majorVersion != 1)
      throw std::invalid_argument("'" + std::string(name) + "' has version " +
                                  std::to_string(versioned.majorVersion) +
                                  " of DLPack, but version 1 is needed");
    // What is written to a copy would be lost.
    array.isReadOnly = versioned.flags &
                       (VersionedTensor::kReadOnly | VersionedTensor::kCopied);
    array.readDLPack(&versioned.tensor, name);
    return array;
  }
  // A `DLManagedTensor` starts with its tensor.
  void *tensor = PyCapsule_GetPointer(array.capsule.ptr(), "dltensor");
  if (!tensor)
    throw nb::python_error();
  array.readDLPack(tensor, name);
  return array;
}

void Array::setRank(int32_t value, const char *name) {
  if (value > VORTEX_MAX_RANK)
    throw std::invalid_argument(
        "'" + std::string(name) + "' has " + std::to_string(value) +
        " axes, but the most is " + std::to_string(VORTEX_MAX_RANK));
  rank = value;
}

void Array::readNumPy(const char *name) {
  static nb::handle structName = PyUnicode_InternFromString("__array_struct__");
  static nb::handle dtypeName = PyUnicode_InternFromString("dtype");
  static nb::handle getCode =
      nb::getattr(getHelper("NUMPY_CODES"), "get").release();
  capsule = object.attr(structName);
  const auto *interface = static_cast<NumPyInterface *>(
      PyCapsule_GetPointer(capsule.ptr(), nullptr));
  if (!interface)
    throw nb::python_error();
  data = interface->data;
  // NumPy drops the flags of a scalar, and of an array with fields.
  isReadOnly = !(interface->flags & NumPyInterface::kWriteable);
  type = nb::cast<VortexElementType>(
      getCode(object.attr(dtypeName), kUnknownType));
  setRank(interface->rank, name);
  int64_t bytes = std::max(interface->elementBytes, 1);
  for (int32_t axis = 0; axis < rank; ++axis) {
    shape[axis] = interface->shape[axis];
    strides[axis] = interface->strides[axis] / bytes;
    if (shape[axis] > 1 && interface->strides[axis] % bytes != 0)
      throw std::invalid_argument("the strides of '" + std::string(name) +
                                  "' must be whole numbers of elements");
  }
}

void Array::readDLPack(const void *description, const char *name) {
  const auto &tensor = *static_cast<const dltensor *>(description);
  switch (tensor.device.device_type) {
  case nb::device::cpu::value:
  case nb::device::cuda_host::value:
    break;
  case nb::device::cuda::value:
  case nb::device::cuda_managed::value:
    device = VORTEX_DEVICE_CUDA;
    ordinal = tensor.device.device_id;
    break;
  default:
    throw std::invalid_argument("'" + std::string(name) +
                                "' is neither on the CPU nor on a CUDA device");
  }
  data = static_cast<char *>(tensor.data) + tensor.byte_offset;
  for (const ElementType &candidate : kTypes)
    if (tensor.dtype == nb::dlpack::dtype{static_cast<uint8_t>(candidate.code),
                                          candidate.bits, 1})
      type = &candidate - kTypes;
  setRank(tensor.ndim, name);
  int64_t packed = 1;
  for (int32_t axis = rank - 1; axis >= 0; --axis) {
    shape[axis] = tensor.shape[axis];
    strides[axis] = tensor.strides ? tensor.strides[axis] : packed;
    packed *= shape[axis];
  }
}

VortexTensor Array::describe() const {
  return {sizeof(VortexTensor), data,          device, ordinal, type, rank,
          shape.data(),         strides.data()};
}

Array Array::slice(int64_t start, int64_t size) const {
  Array part = *this;
  part.data = static_cast<char *>(data) + start * getTypeBytes(type);
  part.shape[0] = size;
  return part;
}

bool Array::isPacked(int64_t alignment) const {
  int64_t packed = 1;
  bool matches = reinterpret_cast<uintptr_t>(data) % alignment == 0;
  for (int32_t axis = rank - 1; axis >= 0; --axis) {
    matches &= shape[axis] == 1 || strides[axis] == packed;
    packed *= shape[axis];
  }
  return matches || packed == 0;
}

bool Array::hasAlignedLines(int64_t alignment) const {
  bool matches = reinterpret_cast<uintptr_t>(data) % alignment == 0;
  for (int32_t axis = 0; axis < rank; ++axis) {
    int64_t bytes = strides[axis] * getTypeBytes(type);
    matches &= shape[axis] == 1 ||
               (axis == rank - 1 ? strides[axis] == 1
                                 : bytes >= 0 && bytes % alignment == 0);
  }
  return matches;
}

/// The first byte that the axes from `axis` on reach, and the one after the
/// last.
std::pair<int64_t, int64_t> Array::getSpan(int32_t axis) const {
  int64_t bytes = getTypeBytes(type), low = 0, high = bytes;
  for (int32_t i = axis; i < rank; ++i) {
    if (shape[i] == 0)
      return {0, 0};
    (strides[i] < 0 ? low : high) += (shape[i] - 1) * strides[i] * bytes;
  }
  return {low, high};
}

/// Whether the axes from `axis` on reach a byte from `begin` to before `end`,
/// which count from their first element.
bool Array::reaches(int32_t axis, intptr_t begin, intptr_t end) const {
  int64_t bytes = getTypeBytes(type);
  auto [low, high] = getSpan(axis);
  if (low == high || end <= low || high <= begin)
    return false;
  if (axis == rank)
    return true;
  for (int64_t i = 0; i < shape[axis]; ++i)
    if (int64_t offset = i * strides[axis] * bytes;
        reaches(axis + 1, begin - offset, end - offset))
      return true;
  return false;
}

bool Array::overlaps(const Array &other) const {
  auto [low, high] = getSpan(0);
  intptr_t begin =
      reinterpret_cast<intptr_t>(data) - reinterpret_cast<intptr_t>(other.data);
  return device == other.device && low != high &&
         other.reaches(0, begin + low, begin + high);
}

std::optional<void *> Array::getStream() const {
  if (!exchange) {
    nb::object current = getHelper("current_stream")(object);
    if (current.is_none())
      return std::nullopt;
    return reinterpret_cast<void *>(nb::cast<uintptr_t>(current));
  }
  void *stream = nullptr;
  if (exchange->getCurrentStream(nb::device::cuda::value, ordinal, &stream))
    throw nb::python_error();
  return stream;
}

nb::object Array::makeEmpty(const nb::list &sizes) const {
  static nb::handle name = PyUnicode_InternFromString("new_empty");
  // torch parses numbers sooner than a list of them.
  if (sizes.size() == 1)
    return object.attr(name)(sizes[0]);
  if (sizes.size() == 3)
    return object.attr(name)(sizes[0], sizes[1], sizes[2]);
  return object.attr(name)(sizes);
}

nb::object Array::makeEmptyLike() const {
  static nb::handle function =
      nb::getattr(nb::module_::import_("torch"), "empty_like").release();
  return function(object);
}

std::string Array::formatShape() const {
  std::string text = "[";
  for (int32_t axis = 0; axis < rank; ++axis)
    text += (axis ? ", " : "") + std::to_string(shape[axis]);
  return text + "]";
}
