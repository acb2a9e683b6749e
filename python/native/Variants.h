//===- Variants.h - The functions behind one method -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_PYTHON_NATIVE_VARIANTS_H
#define VORTEX_PYTHON_NATIVE_VARIANTS_H

#include "Function.h"

namespace vortex::python {

/// Functions that do one job, each compiled for arguments of certain types and
/// layouts. They take `before`, then fields of `cache`, then `after`.
class Variants {
public:
  explicit Variants(nb::tuple fields) : fields(std::move(fields)) {}

  /// As `Function::call`. Returns None if no function has been added for such
  /// arguments, or if `cache` lacks a field.
  nb::object call(const nb::tuple &before, nb::handle cache,
                  const nb::tuple &after, nb::handle results,
                  int64_t largestPage);

  /// Has `function` serve such arguments.
  void add(const nb::tuple &before, nb::handle cache, const nb::tuple &after,
           Function &function);

private:
  using Key = std::vector<int64_t>;

  /// `model` names the arguments, for errors.
  bool read(const Function &model, const nb::tuple &before, nb::handle cache,
            const nb::tuple &after, std::vector<Argument> &arguments,
            Key &key) const;

  nb::tuple fields;
  std::vector<std::pair<Key, Function *>> functions;
};

} // namespace vortex::python

#endif // VORTEX_PYTHON_NATIVE_VARIANTS_H
