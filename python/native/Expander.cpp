//===- Expander.cpp - Repeating a table for each KV head on the GPU -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Expander.h"

#include <algorithm>

using namespace vortex::python;

int32_t *Expander::getScratch(const Context &context, int64_t entries,
                              void *stream) {
  auto found = std::find_if(scratches.begin(), scratches.end(), [&](auto &x) {
    return x.stream == stream && x.entries >= entries;
  });
  if (found == scratches.end()) {
    int64_t room = addHeadroom(entries);
    found = scratches.insert(
        scratches.end(),
        {stream, room,
         create(vortexBufferCreate, vortexBufferDestroy, context.handle.get(),
                room * int64_t{sizeof(int32_t)})});
  }
  return static_cast<int32_t *>(vortexBufferGetData(found->buffer.get()));
}

void Expander::run(const Context &context, const std::vector<Vector> &vectors,
                   void *stream) {
  constexpr size_t kMostVectors = 5;
  static constexpr int64_t kStride = 1;
  std::array<VortexTensor, kMostVectors> tensors = {};
  std::array<VortexOperand, kMostVectors> operands = {};
  Function::Capacities needed;
  needed.symbols.resize(function.info.numSymbols);
  for (size_t i = 0; i < vectors.size(); ++i) {
    tensors.at(i) = {sizeof(VortexTensor), vectors[i].data, context.info.device,
                     context.info.ordinal, VORTEX_TYPE_I32, /*rank=*/1,
                     &vectors[i].size,     &kStride};
    operands[i].size = sizeof(VortexOperand);
    operands[i].tensor = &tensors[i];
    if (static_cast<int64_t>(i) < function.info.numArguments)
      needed.includeShape(function.parameters[i], &vectors[i].size);
  }
  check(vortexProfileExecute(function.getProfile(stream, needed),
                             operands.data(),
                             static_cast<int64_t>(vectors.size()), stream));
}
