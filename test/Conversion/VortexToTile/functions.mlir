// RUN: vortex-opt %s --convert-vortex-to-tile | FileCheck %s
// Level-2 IR passes through unchanged.
// RUN: vortex-opt %s --convert-vortex-to-tile --convert-vortex-to-tile | FileCheck %s
// RUN: vortex-opt %s --convert-vortex-to-tile --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:   | FileCheck %s --check-prefix=LOC

!table = !vortex.page_table<page_size = 16>
!query = !vortex.vtensor<?x1x8xf32, batched>
!pool = !vortex.vtensor<?x1x8xf32, paged>
!scores = !vortex.vtensor<?x1x1xf32, ragged>

// CHECK-LABEL: @returned_twice(
// CHECK: %[[FIRST:.*]] = tile.alloc ragged %[[KV:[^ ]+]]
// CHECK: %[[A:.*]] = tile.to_vtensor %[[FIRST]]
// CHECK-NEXT: %[[SECOND:.*]] = tile.alloc ragged %[[KV]]
// CHECK-NEXT: tile.rows %[[KV]]
// CHECK:        %[[TILES:.*]] = tile.gather ragged %[[FIRST]]
// CHECK-NEXT:   tile.store ragged %[[TILES]], %[[SECOND]]
// CHECK: %[[B:.*]] = tile.to_vtensor %[[SECOND]]
// CHECK-NEXT: return %[[A]], %[[B]]
// LOC-LABEL: @returned_twice(
// LOC: tile.store
// LOC-NEXT: } loc("user.py":3:4)
func.func @returned_twice(%kv: !table, %q: !query, %pool: !pool) -> (!scores, !scores) {
  %scores = vortex.gemv %q, %pool over %kv : !query, !pool, !table -> !scores loc("user.py":3:4)
  return %scores, %scores : !scores, !scores
}

// The unused product gives the copy its table, and is then dropped.
// CHECK-LABEL: @returned_argument(
// CHECK-SAME: %[[Q:[^: ]+]]: !vortex.vtensor<?x1x8xf32, batched>
// CHECK-NEXT: %[[TABLE:.*]] = tile.completed_table
// CHECK-NEXT: %[[ROWS:.*]] = tile.row_table %[[TABLE]]
// CHECK-NEXT: %[[SOURCE:.*]] = tile.to_memref %[[Q]]
// CHECK-NEXT: %[[COPY:.*]] = tile.alloc batched %[[TABLE]]
// CHECK-NEXT: tile.rows %[[ROWS]]
// CHECK:        %[[TILES:.*]] = tile.gather ragged %[[SOURCE]]
// CHECK-NEXT:   tile.store ragged %[[TILES]], %[[COPY]]
// CHECK: %[[RESULT:.*]] = tile.to_vtensor %[[COPY]]
// CHECK-NEXT: return %[[RESULT]]
func.func @returned_argument(%slots: tensor<?xi32>, %q: !query, %pool: !pool) -> !query {
  %completed = vortex.completed_pages %slots {kv_heads = 1} : tensor<?xi32> -> !table
  %unused = vortex.gemv %q, %pool over %completed : !query, !pool, !table -> !scores
  return %q : !query
}

// CHECK-LABEL: @program_order(
// CHECK: tile.gather paged
// CHECK: tile.store paged
// CHECK: tile.gather paged
func.func @program_order(%kv: !table, %q: !query, %pool: !pool) -> (!scores, !scores) {
  %before = vortex.gemv %q, %pool over %kv : !query, !pool, !table -> !scores
  vortex.fill %pool with 1.0 over %kv : !pool, !table
  %after = vortex.gemv %q, %pool over %kv : !query, !pool, !table -> !scores
  return %before, %after : !scores, !scores
}

// CHECK-LABEL: @other_ops(
// CHECK-NEXT: arith.addi
// CHECK: tile.rows
func.func @other_ops(%kv: !table, %pool: !pool, %n: i32) {
  %twice = arith.addi %n, %n : i32
  vortex.fill %pool with 1.0 over %kv : !pool, !table
  return
}

// CHECK-LABEL: @other_function(
// CHECK-NEXT: call @other_function
// CHECK-NEXT: cf.br
func.func @other_function() {
  call @other_function() : () -> ()
  cf.br ^exit
^exit:
  return
}
