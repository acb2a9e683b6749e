//===- OlderLibc.cpp - What keeps a binary off older C libraries ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// LLVM's archives call `arc4random` if their builder had it, which glibc does
// from 2.36. Nothing else that Vortex links is newer than 2.34, so the linker
// sends those calls here, and a wheel also loads on Ubuntu 22.04.
//
//===----------------------------------------------------------------------===//

#include <chrono>
#include <cstdint>
#include <unistd.h>

namespace mlir::vortex::wrapped {
__attribute__((visibility("hidden"))) uint32_t
getRandomNumber() asm("__wrap_arc4random");
} // namespace mlir::vortex::wrapped

uint32_t mlir::vortex::wrapped::getRandomNumber() {
  uint32_t number = 0;
  if (getentropy(&number, sizeof(number)) == 0)
    return number;
  // A sandbox may refuse that. LLVM only names temporary files by these
  // numbers, and tries again if a name is taken.
  return static_cast<uint32_t>(
      std::chrono::steady_clock::now().time_since_epoch().count());
}
