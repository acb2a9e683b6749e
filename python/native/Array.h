//===- Array.h - A Python array as a tensor -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_PYTHON_NATIVE_ARRAY_H
#define VORTEX_PYTHON_NATIVE_ARRAY_H

#include "Handles.h"

#include <array>
#include <optional>
#include <string>

namespace vortex::python {
namespace nb = nanobind;

struct ExchangeApi;

/// The element type of an array that Vortex has no type for.
constexpr VortexElementType kUnknownType = -1;

/// Such as "bfloat16".
const char *getTypeName(VortexElementType type);
int64_t getTypeBytes(VortexElementType type);

/// Describes the memory of a Python object, which it keeps alive.
class Array {
public:
  /// Takes a NumPy array, or whatever speaks DLPack. Returns nothing for any
  /// other object. `name` is for errors.
  static std::optional<Array> view(nb::handle object, const char *name);

  /// The result points into this array.
  VortexTensor describe() const;

  /// The `size` entries of a packed vector from `start` on.
  Array slice(int64_t start, int64_t size) const;

  /// Whether it is in row-major order without gaps, and so aligned.
  bool isPacked(int64_t alignment) const;

  /// Whether its last axis is contiguous, each run along it is so aligned, and
  /// no stride is negative.
  bool hasAlignedLines(int64_t alignment) const;

  /// Whether it has three axes and contiguous lines, but is not packed.
  bool isStrided() const {
    return type != kUnknownType && rank == 3 && !isPacked(1) &&
           hasAlignedLines(1);
  }

  /// Whether `other` has a byte between this array's first and last.
  bool overlaps(const Array &other) const;

  bool isOn(const Context &context) const {
    return device == context.info.device && ordinal == context.info.ordinal;
  }

  /// The stream on which the library of a CUDA array works now, if it has one.
  std::optional<void *> getStream() const;

  /// For a tensor of torch, a new one of its dtype and device: with `sizes`, or
  /// with its own. These are the cheapest ways to allocate there.
  nb::object makeEmpty(const nb::list &sizes) const;
  nb::object makeEmptyLike() const;

  std::string formatShape() const;

  nb::object object;
  void *data = nullptr;
  VortexDeviceKind device = VORTEX_DEVICE_CPU;
  int32_t ordinal = 0;
  VortexElementType type = kUnknownType;
  int32_t rank = 0;
  std::array<int64_t, VORTEX_MAX_RANK> shape = {}, strides = {};
  bool isReadOnly = false, isTorch = false;

private:
  std::pair<int64_t, int64_t> getSpan(int32_t axis) const;
  bool reaches(int32_t axis, intptr_t begin, intptr_t end) const;
  void setRank(int32_t value, const char *name);
  void readNumPy(const char *name);
  void readDLPack(const void *description, const char *name);

  /// What keeps an exported tensor's memory.
  nb::object capsule;
  const ExchangeApi *exchange = nullptr;
};

/// Returns a function of `vortex_mlir._arrays`, which knows each array library.
nb::object getHelper(const char *name);

} // namespace vortex::python

#endif // VORTEX_PYTHON_NATIVE_ARRAY_H
