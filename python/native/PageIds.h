//===- PageIds.h - Loops over every page of a table -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_PYTHON_NATIVE_PAGEIDS_H
#define VORTEX_PYTHON_NATIVE_PAGEIDS_H

#include "Array.h"

#include <cstring>

namespace vortex::python {

/// Element number `offset` of `data`, which NumPy need not have aligned.
template <typename T>
T load(const void *data, int64_t offset) {
  T entry = 0;
  std::memcpy(&entry,
              static_cast<const char *>(data) + offset * int64_t{sizeof(T)},
              sizeof(T));
  return entry;
}

/// The element of an int32 or int64 array that lies `offset` from its data.
inline int64_t loadInteger(const Array &array, int64_t offset) {
  return array.type == VORTEX_TYPE_I32 ? load<int32_t>(array.data, offset)
                                       : load<int64_t>(array.data, offset);
}

/// Copies `count` ids along the last axis of an int32 or int64 `table`, from
/// `offset` on. Returns the largest, or more than `INT32_MAX` if any is
/// negative or does not fit.
uint32_t copyIds(const Array &table, int64_t offset, int64_t count,
                 int32_t *to);

/// Writes a row of `id * heads + head` for each head in turn.
void repeatIds(const int32_t *ids, int64_t count, int32_t heads, int32_t *to);

/// The least id that is listed twice. None is negative or above `largest`.
std::optional<int32_t> findDuplicate(const std::vector<int32_t> &ids,
                                     int64_t largest);

} // namespace vortex::python

#endif // VORTEX_PYTHON_NATIVE_PAGEIDS_H
