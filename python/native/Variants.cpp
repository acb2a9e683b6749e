//===- Variants.cpp - The functions behind one method ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Variants.h"

#include <algorithm>

using namespace vortex::python;

/// Code depends on a pool's strides, but only on whether another array has any.
static void extendKey(std::vector<int64_t> &key,
                      const std::optional<Array> &array, bool isPool) {
  key.push_back(array ? array->type : kUnknownType);
  key.push_back(array ? array->rank : -1);
  if (!array)
    return;
  if (isPool)
    key.insert(key.end(), array->strides.begin(),
               array->strides.begin() + array->rank);
  else
    key.insert(key.end(), {array->device, array->isTorch, array->isStrided()});
}

bool Variants::read(const Function &model, const nb::tuple &before,
                    nb::handle cache, const nb::tuple &after,
                    std::vector<Argument> &arguments, Key &key) const {
  size_t count = before.size() + fields.size() + after.size();
  arguments.reserve(count);
  key.reserve(count * VORTEX_MAX_RANK);
  auto append = [&](nb::handle value, bool isPool) {
    size_t index = std::min(arguments.size(), model.parameters.size() - 1);
    const char *name = model.parameters[index].name;
    arguments.push_back({nb::borrow(value), Array::view(value, name)});
    extendKey(key, arguments.back().array, isPool);
  };
  for (nb::handle value : before)
    append(value, /*isPool=*/false);
  for (nb::handle field : fields) {
    nb::object pool = nb::steal(PyObject_GetItem(cache.ptr(), field.ptr()));
    if (!pool.is_valid()) {
      PyErr_Clear();
      return false;
    }
    append(pool, /*isPool=*/true);
  }
  for (nb::handle value : after)
    append(value, /*isPool=*/false);
  return true;
}

nb::object Variants::call(const nb::tuple &before, nb::handle cache,
                          const nb::tuple &after, nb::handle results,
                          int64_t largestPage) {
  std::vector<Argument> arguments;
  Key key;
  if (!functions.empty() &&
      read(*functions[0].second, before, cache, after, arguments, key))
    for (const auto &[known, function] : functions)
      if (known == key)
        return function->run(std::move(arguments), results, largestPage);
  return nb::none();
}

void Variants::add(const nb::tuple &before, nb::handle cache,
                   const nb::tuple &after, Function &function) {
  std::vector<Argument> arguments;
  Key key;
  if (read(function, before, cache, after, arguments, key))
    functions.emplace_back(std::move(key), &function);
}
