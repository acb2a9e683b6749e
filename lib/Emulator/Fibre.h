//===- Fibre.h - A thread that its caller schedules -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_EMULATOR_FIBRE_H
#define VORTEX_LIB_EMULATOR_FIBRE_H

#include <csetjmp>

namespace vortex::emulator {

/// Runs a function on a stack of its own, a step at a time. A fibre stays on
/// the host thread that made it.
class Fibre {
public:
  /// `body` starts at the first `resume`, and starts again whenever it is
  /// resumed after returning.
  explicit Fibre(void (*body)());
  ~Fibre();
  Fibre(const Fibre &) = delete;
  Fibre &operator=(const Fibre &) = delete;

  /// Runs the fibre until it suspends itself or its body returns.
  void resume();

  /// From inside the fibre, makes `resume` return.
  void suspend();

private:
  static void start();

  void (*body)();
  void *stack;
  std::jmp_buf inside, outside;
};

} // namespace vortex::emulator

#endif // VORTEX_LIB_EMULATOR_FIBRE_H
