//===- Expander.h - Repeating a table for each KV head on the GPU ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_PYTHON_NATIVE_EXPANDER_H
#define VORTEX_PYTHON_NATIVE_EXPANDER_H

#include "Function.h"

namespace vortex::python {

/// A kernel that writes a plan from entries in the host's memory. It reads each
/// once for many heads, since every read crosses the bus.
class Expander {
public:
  /// The most entries of a piece, and the most copies of them.
  static constexpr int32_t kPieceEntries = 256, kPieceCopies = 8;

  /// For each `i < count` and `copy < copies`, sets entry `destination + copy *
  /// pitch + i` of the plan to `entries[source + i] * scale + first + copy`.
  struct Piece {
    int32_t source, destination, count, pitch, copies, scale, first, unused;
  };

  /// `function` takes int32 arrays: the pieces, the entries and the plan.
  /// `_expander.py` writes it.
  explicit Expander(Function &function);

  /// The pieces that `cut` makes of so many entries and copies.
  static int64_t countPieces(int64_t entries, int64_t copies);
  /// Writes pieces that do the work of `whole`, which may be of any size, and
  /// returns their end.
  static Piece *cut(const Piece &whole, Piece *pieces);

  template <typename T>
  struct Span {
    T *data;
    int64_t size;
  };

  /// Does not wait.
  void run(const Context &context, Span<Piece> pieces, Span<int32_t> entries,
           Span<int32_t> plan, void *stream);

private:
  Function &function;
  Function::Capacities capacities;
};

} // namespace vortex::python

#endif // VORTEX_PYTHON_NATIVE_EXPANDER_H
