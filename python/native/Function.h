//===- Function.h - A compiled function that takes arrays -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_PYTHON_NATIVE_FUNCTION_H
#define VORTEX_PYTHON_NATIVE_FUNCTION_H

#include "Array.h"
#include "Handles.h"

#include <deque>
#include <mutex>

namespace vortex::python {

/// A value, and its array if that has been read already.
struct Argument {
  nb::object value;
  std::optional<Array> array = std::nullopt;
};

/// A function of a module, with a profile for each stream and size that it has
/// been called with.
class Function {
public:
  /// With `kvHeads`, the tiles of that many rows are one entry of a batched
  /// array, as in [requests, query heads, head size], and a packed pool may be
  /// [pages, kvHeads, lines, columns].
  Function(const Module &module, int64_t index, int64_t kvHeads);

  /// Runs the function on the arguments' current stream, and returns the
  /// results. `results` is None, or has the place of each result, or None where
  /// one is to be made.
  ///
  /// A page table is a tuple of its three arrays. One that is made here takes a
  /// single allocation: it is a tuple of a vector that ends with indptr,
  /// last_page_len and indices, the number of rows, and where indptr starts.
  nb::list call(const nb::tuple &arguments, nb::handle results);

  /// The same. The runtime cannot see into a table on a GPU, so a caller that
  /// knows the largest page in it gives that, and has the pools checked all the
  /// same.
  nb::list run(std::vector<Argument> arguments, nb::handle results,
               int64_t largestPage);

  struct Capacities {
    bool covers(const Capacities &needed) const;
    /// Makes room for an argument of that shape.
    void includeShape(const VortexParameterInfo &parameter,
                      const int64_t *shape);

    int64_t rows = 0, pages = 0, tokens = 0;
    std::vector<int64_t> symbols;
  };

  VortexProfile *getProfile(void *stream, const Capacities &needed);

  const VortexFunctionInfo info;
  std::vector<VortexParameterInfo> parameters;
  std::vector<VortexTableInfo> tables;

private:
  friend class Call;

  void recoverFromFork();

  struct Profile {
    void *stream;
    Capacities capacities;
    Owner<VortexProfile> handle;
  };

  const Module &module;
  int64_t index, kvHeads;
  /// None is ever released, since a captured graph may use its workspace.
  std::deque<Profile> profiles;
  /// Held by an execution on the CPU, which lets other Python threads run.
  std::unique_ptr<std::mutex> running = std::make_unique<std::mutex>();
  /// How many forks had led to this process at the last call.
  int64_t knownForks = 0;
};

} // namespace vortex::python

#endif // VORTEX_PYTHON_NATIVE_FUNCTION_H
