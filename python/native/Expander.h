//===- Expander.h - Repeating a table for each KV head on the GPU ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_PYTHON_NATIVE_EXPANDER_H
#define VORTEX_PYTHON_NATIVE_EXPANDER_H

#include "Function.h"

namespace vortex::python {

/// A planning kernel, and memory on its device for the table that it reads.
class Expander {
public:
  /// `function` takes vectors of int32: indptr, indices, last_page_len and
  /// perhaps budgets. Its result is the plan.
  explicit Expander(Function &function) : function(function) {}
  Expander(const Expander &) = delete;
  Expander &operator=(const Expander &) = delete;

  /// Room for so many `entries`, which only work on `stream` may use.
  int32_t *getScratch(const Context &context, int64_t entries, void *stream);

  struct Vector {
    int32_t *data;
    int64_t size;
  };

  /// Runs the function on its arguments and its result, without waiting.
  void run(const Context &context, const std::vector<Vector> &vectors,
           void *stream);

private:
  struct Scratch {
    void *stream;
    int64_t entries;
    Owner<VortexBuffer> buffer;
  };

  Function &function;
  /// None is released when a larger one is made, which would wait for the GPU.
  std::vector<Scratch> scratches;
};

} // namespace vortex::python

#endif // VORTEX_PYTHON_NATIVE_EXPANDER_H
