//===- Expander.cpp - Repeating a table for each KV head on the GPU -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Expander.h"

#include <algorithm>

using namespace vortex::python;

Expander::Expander(Function &function) : function(function) {
  // It has no workspace, so one profile may as well serve every size.
  capacities.symbols.assign(function.info.numSymbols, INT32_MAX);
}

int64_t Expander::countPieces(int64_t entries, int64_t copies) {
  return (entries + kPieceEntries - 1) / kPieceEntries *
         ((copies + kPieceCopies - 1) / kPieceCopies);
}

Expander::Piece *Expander::cut(const Piece &whole, Piece *pieces) {
  for (Piece rest = whole; rest.count > 0;) {
    int32_t count = std::min(rest.count, kPieceEntries);
    for (int32_t copy = 0; copy < whole.copies; copy += kPieceCopies) {
      Piece piece = rest;
      piece.destination += copy * whole.pitch;
      piece.count = count;
      piece.copies = std::min(whole.copies - copy, kPieceCopies);
      piece.first += copy;
      *pieces++ = piece;
    }
    rest.source += count;
    rest.destination += count;
    rest.count -= count;
  }
  return pieces;
}

void Expander::run(const Context &context, Span<Piece> pieces,
                   Span<int32_t> entries, Span<int32_t> plan, void *stream) {
  static constexpr int64_t kFields = sizeof(Piece) / sizeof(int32_t);
  static constexpr int64_t kStrides[] = {kFields, 1};
  auto describe = [&](void *data, int32_t rank, const int64_t *shape) {
    return VortexTensor{sizeof(VortexTensor),
                        data,
                        context.info.device,
                        context.info.ordinal,
                        VORTEX_TYPE_I32,
                        rank,
                        shape,
                        std::end(kStrides) - rank};
  };
  int64_t matrix[] = {pieces.size, kFields};
  std::array tensors = {describe(pieces.data, 2, matrix),
                        describe(entries.data, 1, &entries.size),
                        describe(plan.data, 1, &plan.size)};
  std::array<VortexOperand, tensors.size()> operands = {};
  for (size_t i = 0; i < tensors.size(); ++i) {
    operands[i].size = sizeof(VortexOperand);
    operands[i].tensor = &tensors[i];
  }
  check(vortexProfileExecute(function.getProfile(stream, capacities),
                             operands.data(), operands.size(), stream));
}
