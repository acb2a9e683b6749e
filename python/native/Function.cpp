//===- Function.cpp - A compiled function that takes arrays ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Function.h"

#include <algorithm>
#include <pthread.h>

using namespace vortex::python;

Function::Function(const Module &module, int64_t index, int64_t kvHeads)
    : info(query<VortexFunctionInfo>(vortexModuleGetFunctionInfo,
                                     module.handle.get(), index)),
      module(module), index(index), kvHeads(kvHeads) {
  for (int64_t i = 0; i < info.numArguments + info.numResults; ++i)
    parameters.push_back(query<VortexParameterInfo>(
        vortexModuleGetParameterInfo, module.handle.get(), index, i));
  for (int64_t i = 0; i < info.numTables; ++i)
    tables.push_back(query<VortexTableInfo>(vortexModuleGetTableInfo,
                                            module.handle.get(), index, i));
}

bool Function::Capacities::covers(const Capacities &needed) const {
  return rows >= needed.rows && pages >= needed.pages &&
         tokens >= needed.tokens &&
         std::equal(symbols.begin(), symbols.end(), needed.symbols.begin(),
                    std::greater_equal<>());
}

void Function::Capacities::includeShape(const VortexParameterInfo &parameter,
                                        const int64_t *shape) {
  for (int64_t axis = 0; axis < parameter.rank; ++axis)
    if (int64_t symbol = parameter.symbols[axis];
        symbol >= 0 && parameter.divisors[axis] == 1)
      symbols[symbol] = std::max(symbols[symbol], shape[axis]);
}

/// Rounds up to a power of two, so that growing sizes need few allocations. A
/// size that is too large stays, for the runtime to refuse.
static int64_t addHeadroom(int64_t size) {
  int64_t room = 1;
  while (room < size && room <= INT32_MAX)
    room *= 2;
  return room <= INT32_MAX ? room : size;
}

/// A thread that was executing at a fork does not exist in the child, and never
/// ends its turn. What it held there is abandoned.
void Function::recoverFromFork() {
  static int64_t forks = 0;
  [[maybe_unused]] static int watches =
      pthread_atfork(nullptr, nullptr, [] { ++forks; });
  if (std::exchange(knownForks, forks) == forks ||
      std::unique_lock(*running, std::try_to_lock))
    return;
  std::ignore =
      std::exchange(running, std::make_unique<std::mutex>()).release();
  for (Profile &profile : profiles)
    std::ignore = profile.handle.release();
  profiles.clear();
}

VortexProfile *Function::getProfile(void *stream, const Capacities &needed) {
  recoverFromFork();
  for (const Profile &profile : profiles)
    if (profile.stream == stream && profile.capacities.covers(needed))
      return profile.handle.get();

  Capacities room = {addHeadroom(needed.rows), addHeadroom(needed.pages),
                     addHeadroom(needed.tokens), needed.symbols};
  std::transform(room.symbols.begin(), room.symbols.end(), room.symbols.begin(),
                 addHeadroom);
  VortexProfileOptions options = {};
  options.size = sizeof(options);
  options.rows = room.rows;
  options.pages = room.pages;
  options.tokens = room.tokens;
  options.numSymbols = info.numSymbols;
  options.symbols = room.symbols.data();
  Owner<VortexProfile> handle =
      create(vortexProfileCreate, vortexProfileDestroy, module.handle.get(),
             index, &options);
  profiles.push_back({stream, std::move(room), std::move(handle)});
  return profiles.back().handle.get();
}
