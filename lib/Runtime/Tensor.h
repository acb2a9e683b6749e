//===- Tensor.h - Checks and copies of the caller's tensors ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_RUNTIME_TENSOR_H
#define VORTEX_LIB_RUNTIME_TENSOR_H

#include "Device.h"

namespace vortex {

int64_t getElementBytes(abi::ElementType type);

/// The bytes of one packed tile of a parameter; of one entry for slots.
int64_t getTileBytes(const abi::Parameter &parameter);

/// The alignment that kernels assume, which is at least an element's.
int64_t getAlignment(const abi::Parameter &parameter);

/// Whether kernels take the parameter's strides from each call.
inline bool takesStrides(const abi::Parameter &parameter) {
  return parameter.kind == abi::Kind::Batched && parameter.heads != 0;
}

inline Place getPlace(const VortexTensor &tensor) {
  return {tensor.device, tensor.ordinal};
}

/// Formats sizes or strides as "[2, 3]".
std::string formatList(const int64_t *values, int64_t count);

/// A tensor that has the element type and the shape of a parameter.
class Tensor {
public:
  /// Refuses a tensor that does not, by the parameter's name.
  Tensor(const VortexTensor &tensor, const abi::Parameter &parameter);

  /// The memory as kernels take it.
  abi::Buffer getBuffer() const;

  int64_t getSize(int64_t axis) const { return shape[axis]; }

  /// Whether kernels can use the memory as it is.
  bool isUsable() const { return hasLayout() && isAligned(); }

  /// Says why they cannot.
  std::string describeLayout() const;

  /// Enqueues a packed copy of the first `tiles` tiles, or of all of a dense
  /// tensor.
  void pack(char *destination, int64_t tiles, Device &device,
            Stream stream) const;

  /// The bits of a scalar on the host, sign-extended.
  int64_t readScalar() const;

  /// The largest entry of an integer vector on the host, and at least -1.
  int64_t getLargestEntry() const;

private:
  static constexpr int kMaxRank = abi::kMaxRank;

  void checkShape(const VortexTensor &tensor);
  void checkDenseShape(const VortexTensor &tensor);
  void readStrides(const VortexTensor &tensor);
  bool hasLayout() const;
  bool isAligned() const;

  const abi::Parameter *parameter;
  char *data;
  int rank;
  bool empty = false;
  int64_t size = 0;
  int64_t shape[kMaxRank] = {};
  /// In elements: the tensor's, and those that kernels assume.
  int64_t strides[kMaxRank] = {}, wantedStrides[kMaxRank] = {};
};

} // namespace vortex

#endif // VORTEX_LIB_RUNTIME_TENSOR_H
