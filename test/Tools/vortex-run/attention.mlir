// Only a batched result has the limit of attention.
// RUN: vortex-run %s --device=cpu --outputs=%t
// RUN: vortex-run %s --device=emulated --expect=%t | FileCheck %s
// CHECK: result0: error {{.*}} (limit 0.01): ok
// CHECK: result1: error {{.*}} (limit 1e-05): ok
// CHECK: sums: error {{.*}} (limit 1e-05): ok

!table = !vortex.page_table<page_size = 4>
!queries = !vortex.vtensor<?x2x8xbf16, batched>
!tokens = !vortex.vtensor<?x4x8xbf16, paged>
!logits = !vortex.vtensor<?x4x2xf32, ragged>
!sums = !vortex.vtensor<?x4x2xf32, paged>

func.func @main(%kv: !table, %q: !queries, %k: !tokens, %sums: !sums {vortex.name = "sums"}) -> (!queries, !logits) {
  %out = vortex.attention %q, %k, %k over %kv : !queries, !tokens, !tokens, !table -> !queries
  %logits = vortex.gemm %q, %k over %kv : !queries, !tokens, !table -> !logits
  vortex.store %logits, %sums over %kv : !logits, !sums, !table
  return %out, %logits : !queries, !logits
}
