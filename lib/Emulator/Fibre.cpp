//===- Fibre.cpp - A thread that its caller schedules ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// `swapcontext` makes a system call, so a context only enters each new stack,
// and `_longjmp` does the switching. Its fortified form refuses to change
// stack.
#undef _FORTIFY_SOURCE

#include "Fibre.h"

#include <cstdio>
#include <cstdlib>
#include <sys/mman.h>
#include <ucontext.h>

using namespace vortex::emulator;

static constexpr size_t kStackBytes = size_t{512} << 10;
static constexpr size_t kGuardBytes = size_t{64} << 10;

/// Hands `start` its fibre, as `makecontext` passes no pointers.
static thread_local Fibre *starting;

// NOLINTBEGIN(cert-err52-cpp,modernize-avoid-setjmp-longjmp): no frame is left.

Fibre::Fibre(void (*body)())
    : body(body),
      stack(mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
  ucontext_t context;
  if (stack == MAP_FAILED || mprotect(stack, kGuardBytes, PROT_NONE) != 0 ||
      getcontext(&context) != 0) {
    std::perror("lane emulator: cannot make a stack");
    std::_Exit(1);
  }
  context.uc_stack.ss_sp = stack;
  context.uc_stack.ss_size = kStackBytes;
  context.uc_link = nullptr;
  makecontext(&context, start, 0);
  starting = this;
  if (_setjmp(outside) == 0)
    setcontext(&context);
}

Fibre::~Fibre() { munmap(stack, kStackBytes); }

void Fibre::start() {
  Fibre *self = starting;
  while (true) {
    self->suspend();
    self->body();
  }
}

void Fibre::resume() {
  if (_setjmp(outside) == 0)
    _longjmp(inside, 1);
}

void Fibre::suspend() {
  if (_setjmp(inside) == 0)
    _longjmp(outside, 1);
}

// NOLINTEND(cert-err52-cpp,modernize-avoid-setjmp-longjmp)
