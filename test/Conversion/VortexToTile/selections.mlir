// RUN: vortex-opt %s --convert-vortex-to-tile | vortex-opt | FileCheck %s

!table = !vortex.page_table<page_size = 16>
!scores = !vortex.vtensor<?x1x1xf32, ragged>
!pool = !vortex.vtensor<?x1x1xbf16, paged>
!per_row = !vortex.vtensor<?x1x1xf16, batched>

// CHECK-LABEL: @topk
// CHECK-SAME:  (%[[KV:[^:]+]]: {{[^,]+}}, %[[S:[^:]+]]: {{.+}}, %[[EACH:[^:]+]]: tensor<?xi32>)
// CHECK:       %[[SCORES:.+]] = tile.to_memref %[[S]]
// CHECK:       %[[KEPT:.+]] = tile.alloc_table %[[KV]] {per_row = 33 : i64, share = 0 : i64}
// CHECK:       %[[BUDGETS:.+]] = tile.per_row %[[EACH]] over %[[KEPT]]
// CHECK:       tile.topk %[[SCORES]] budgets(%[[BUDGETS]] : memref<?xi32>) over %[[KV]] into %[[KEPT]]
// CHECK-SAME:  {k = 30 : i64, keep_first = 1 : i64, keep_last = 2 : i64}
// CHECK:       return %[[KEPT]]
func.func @topk(%kv: !table, %scores: !scores, %each: tensor<?xi32>) -> !table {
  %kept = vortex.topk %scores budgets(%each : tensor<?xi32>) over %kv {k = 30, keep_first = 1, keep_last = 2}
      : !scores, !table -> !table
  return %kept : !table
}

// Scores in another format are made ragged first. Room shrinks along a chain of selections.
// CHECK-LABEL: @formats
// CHECK:       tile.gather paged
// CHECK:       %[[SOME:.+]] = tile.alloc_table %{{.+}} {per_row = 8 : i64, share = 32769 : i64}
// CHECK:       tile.topk {{.+}} : memref<?x1x1xbf16>
// CHECK:       tile.rows %[[SOME]]
// CHECK:       linalg.fill
// CHECK:       tile.alloc_table %[[SOME]] {per_row = 7 : i64, share = 16386 : i64}
// CHECK:       tile.topk {{.+}} : memref<?x1x1xf16>
func.func @formats(%kv: !table, %pool: !pool, %same: !per_row) -> !table {
  %some = vortex.topk %pool over %kv {k = 8, ratio = 0.5 : f32} : !pool, !table -> !table
  %few = vortex.topk %same over %some {k = 2, ratio = 0.5 : f32} : !per_row, !table -> !table
  return %few : !table
}

// CHECK-LABEL: @union
// CHECK-SAME:  (%[[KV:[^:]+]]: {{[^,]+}}, %[[GIVEN:[^:]+]]:
// CHECK:       %[[BEST:.+]] = tile.alloc_table %[[KV]]
// CHECK:       %[[PLACES:.+]] = tile.alloc ragged %[[BEST]] {{.+}} -> memref<?x1x1xi32>
// CHECK:       tile.topk {{.+}} into %[[BEST]] positions(%[[PLACES]] :
// CHECK:       tile.mark_union (%[[BEST]] : {{.+}} at %[[PLACES]] : memref<?x1x1xi32>), (%[[GIVEN]] : {{[^)]+}})
// CHECK-SAME:  over %[[KV]] into %[[MARKS:[^,]+]], %[[COUNTS:[^ ]+]] :
// CHECK:       %[[BOTH:.+]] = tile.alloc_table %[[KV]] {per_row = 0 : i64, share = 65536 : i64}
// CHECK:       tile.topk %[[MARKS]] budgets(%[[COUNTS]] : memref<?x1x1xi32>) over %[[KV]] into %[[BOTH]]
// CHECK-NEXT:  return %[[BOTH]], %[[KV]]
func.func @union(%kv: !table, %given: !table, %scores: !scores) -> (!table, !table) {
  %best = vortex.topk %scores over %kv {k = 4} : !scores, !table -> !table
  %both = vortex.union %best, %given over %kv : !table, !table, !table -> !table
  %all = vortex.union %best, %kv over %kv : !table, !table, !table -> !table
  return %both, %all : !table, !table
}
