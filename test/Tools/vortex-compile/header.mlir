// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: vortex-compile %s --target=cpu --emit=header --name='my ops!' -o ops.h
// RUN: FileCheck %s < ops.h

// It is the same for every target, and is strict C and C++.
// RUN: vortex-compile %s --target=sm_90a --emit=header --name='my ops!' | diff - ops.h
// DEFINE: %{check} = -I%{source}/include -Wall -Wextra -pedantic -Werror -fsyntax-only use.c
// RUN: printf '#include <errno.h>\n#include "ops.h"\n#include "ops.h"\n' > use.c
// RUN: %{cc} -std=c99 %{check}
// RUN: %{cxx} -x c++ -std=c++11 %{check}

// An object exports one symbol, which the header names.
// RUN: vortex-compile %s --target=sm_80 --emit=object --name='my ops!' -o ops.o
// RUN: llvm-nm --extern-only --format=just-symbols ops.o > symbols
// RUN: count 1 < symbols && grep -F -f symbols ops.h

// RUN: vortex-compile %s --emit=header | grep 'vortex_header_load('
// RUN: vortex-compile --emit=header < %s | grep 'vortex_unnamed_load('

!table = !vortex.page_table<page_size = 16>
!pool = !vortex.vtensor<?x1x8xf32, paged>

// CHECK: extern const VortexModuleImage vortex_my_ops_{{[0-9a-f]+}}_image;
// CHECK: VortexStatus vortex_my_ops_load(

// CHECK-LABEL: // @"a.b"
// CHECK:      vortex_my_ops_run_a_b_2(
// CHECK-NEXT:   vortex_my_ops_plan_a_b_2 plan,
// CHECK-NEXT:   const VortexPageTable *in_int, // "int": page table, page size 16
// CHECK-NEXT:   const VortexTensor *inout_errno, // "errno": pool f32 [tiles, 1, 8]
// CHECK-NEXT:   float in_x_y_2, // "x-y": scalar f32
// CHECK-NEXT:   int64_t in_x_y, // "x_y": scalar i64
// CHECK-NEXT:   int32_t in_unnamed, // "\C3\A9\5C": scalar i32
// CHECK-NEXT:   float in_error_0, // "*/\0A#error \22{0}\3F\3F/": scalar f32
// CHECK-NEXT:   void *stream) {
func.func @a.b(%kv: !table {vortex.name = "int"}, %pool: !pool {vortex.name = "errno"},
               %a: f32 {vortex.name = "x-y"}, %b: index {vortex.name = "x_y"},
               %c: i32 {vortex.name = "\C3\A9\\"}, %d: f32 {vortex.name = "*/\0A#error \22{0}??/"}) {
  vortex.fill %pool with 0.5 over %kv : !pool, !table
  return
}

// A name that is valid in C keeps its spelling.
// CHECK-LABEL: // @"a_b"
// CHECK:      vortex_my_ops_run_a_b(
// CHECK:        const VortexTensor *in_arg0, // "arg0": dense f32 [s0, 8]
// CHECK:        const VortexTensor *out_result0, // "result0": dense f32 [s0, 8]
func.func @a_b(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %y = arith.addf %x, %x : tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// CHECK-LABEL: // @"load\0A"
// CHECK: vortex_my_ops_run_load(
func.func @"load\0A"(%kv: !table, %pool: !pool) {
  vortex.fill %pool with 0.0 over %kv : !pool, !table
  return
}
