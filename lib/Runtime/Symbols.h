//===- Symbols.h - The sizes that dense tensors share ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_RUNTIME_SYMBOLS_H
#define VORTEX_LIB_RUNTIME_SYMBOLS_H

#include "Tensor.h"

#include <vector>

namespace vortex {

/// The values of a function's size symbols.
class Symbols {
public:
  /// Only the symbols of static axes have a value at first.
  explicit Symbols(const abi::Function &function);
  static Symbols getCapacities(const abi::Function &function,
                               const VortexProfileOptions &options);

  /// Forgets what `bind` has found.
  void clear();
  /// Takes from `tensor` the values of symbols that have none yet.
  void bind(const abi::Parameter &parameter, const Tensor &tensor);

  /// Takes the number of K partitions, or refuses it.
  void bindPartitions(const abi::Parameter &parameter, int64_t count,
                      const Symbols &capacities);

  /// Refuses a shape that disagrees with the symbols, naming both tensors.
  void check(const abi::Parameter &parameter, const int64_t *shape) const;
  /// Refuses sizes that break it, naming the axes that they follow from.
  void check(const abi::Condition &condition) const;
  void checkCapacities(const Symbols &capacities) const;

  const int64_t *getValues() const { return values.data(); }
  /// A formula may give a negative size.
  int64_t evaluate(const abi::Dimension &axis) const;
  /// Refuses arguments that are too small for a tensor computed from them.
  void checkSigns(const abi::Dimension *shape, int64_t rank,
                  const char *name) const;
  int64_t countElements(const abi::Dimension *shape, int64_t rank,
                        const char *name) const;
  int64_t countElements(const abi::Parameter &parameter) const {
    return countElements(parameter.shape, parameter.rank, parameter.name);
  }

private:
  /// The axis that gave a symbol its value.
  struct Source {
    const char *name = nullptr;
    int64_t axis = 0;
    bool isStatic = false;
  };

  int64_t evaluate(const abi::Expression &formula) const;

  std::vector<int64_t> values;
  std::vector<Source> sources;
};

} // namespace vortex

#endif // VORTEX_LIB_RUNTIME_SYMBOLS_H
