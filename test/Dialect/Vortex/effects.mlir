// RUN: vortex-opt %s --cse --canonicalize --loop-invariant-code-motion | FileCheck %s

!table = !vortex.page_table<page_size = 1>
!query = !vortex.vtensor<?x1x8xf32, batched>
!value = !vortex.vtensor<?x1x8xf32, ragged>
!pool = !vortex.vtensor<?x1x8xf32, paged>
!score = !vortex.vtensor<?x1x1xf32, ragged>

// CHECK-LABEL: @equal_reads_merge(
// CHECK-NEXT: %[[SCORE:.*]] = vortex.gemv
// CHECK-NEXT: return %[[SCORE]], %[[SCORE]]
func.func @equal_reads_merge(%kv: !table, %q: !query, %pool: !pool) -> (!score, !score) {
  %a = vortex.gemv %q, %pool over %kv : !query, !pool, !table -> !score
  %b = vortex.gemv %q, %pool over %kv : !query, !pool, !table -> !score
  return %a, %b : !score, !score
}

// CHECK-LABEL: @writes_keep_reads_apart(
// CHECK-NEXT: %[[A:.*]] = vortex.gemm
// CHECK-NEXT: vortex.fill
// CHECK-NEXT: %[[B:.*]] = vortex.gemm
// CHECK-NEXT: vortex.fill_tail
// CHECK-NEXT: %[[C:.*]] = vortex.gemm
// CHECK-NEXT: return %[[A]], %[[B]], %[[C]]
func.func @writes_keep_reads_apart(%kv: !table, %q: !query, %pool: !pool) -> (!score, !score, !score) {
  %a = vortex.gemm %pool, %q over %kv : !pool, !query, !table -> !score
  vortex.fill %pool with 1.0 over %kv : !pool, !table
  %b = vortex.gemm %pool, %q over %kv : !pool, !query, !table -> !score
  vortex.fill_tail %pool with 2.0 over %kv : !pool, !table
  %c = vortex.gemm %pool, %q over %kv : !pool, !query, !table -> !score
  return %a, %b, %c : !score, !score, !score
}

// CHECK-LABEL: @values_merge_across_writes(
// CHECK-NEXT: %[[SCORE:.*]] = vortex.gemv
// CHECK-NEXT: vortex.fill
// CHECK-NEXT: return %[[SCORE]], %[[SCORE]]
func.func @values_merge_across_writes(%kv: !table, %q: !query, %v: !value, %pool: !pool) -> (!score, !score) {
  %a = vortex.gemv %q, %v over %kv : !query, !value, !table -> !score
  vortex.fill %pool with 1.0 over %kv : !pool, !table
  %b = vortex.gemv %q, %v over %kv : !query, !value, !table -> !score
  return %a, %b : !score, !score
}

// CHECK-LABEL: @only_writes_survive(
// CHECK-NEXT: vortex.fill
// CHECK-NEXT: vortex.fill_tail
// CHECK-NEXT: return
func.func @only_writes_survive(%kv: !table, %q: !query, %pool: !pool, %slots: tensor<?xi32>) {
  %completed = vortex.completed_pages %slots {kv_heads = 1} : tensor<?xi32> -> !table
  %a = vortex.gemv %q, %pool over %completed : !query, !pool, !table -> !score
  %b = vortex.gemm %q, %pool over %kv : !query, !pool, !table -> !score
  vortex.fill %pool with 1.0 over %kv : !pool, !table
  vortex.fill_tail %pool with 2.0 over %kv : !pool, !table
  return
}

func.func private @use(!score, !score)

// CHECK-LABEL: @only_values_leave_loops(
// CHECK: vortex.gemv
// CHECK-NEXT: scf.for
// CHECK-NEXT: vortex.gemm
func.func @only_values_leave_loops(%kv: !table, %q: !query, %v: !value, %pool: !pool, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %read = vortex.gemm %q, %pool over %kv : !query, !pool, !table -> !score
    %pure = vortex.gemv %q, %v over %kv : !query, !value, !table -> !score
    func.call @use(%read, %pure) : (!score, !score) -> ()
  }
  return
}
