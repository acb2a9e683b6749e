// RUN: vortex-opt %s --vortex-lower-to-linalg --mlir-print-local-scope | FileCheck %s

!table = !vortex.page_table<page_size = 16>
!queries = !vortex.vtensor<?x4x32xbf16, batched>
!pool = !vortex.vtensor<?x1x32xf16, paged>
!terms = !vortex.vtensor<?x4x32xf32, ragged>

// CHECK-LABEL: @map(
// CHECK: ^bb0(%[[ROW:.*]]: index, %[[FROM:.*]]: index, %{{.*}}: index):
// CHECK:   %[[BEGIN:.*]] = tile.row_begin %{{.*}}[%[[ROW]]]
// CHECK:   %[[FIRST:.*]] = arith.subi %[[FROM]], %[[BEGIN]]
// CHECK:   linalg.generic
// CHECK-SAME: (d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>
// CHECK-DAG:  arith.extf %{{.*}} : bf16 to f32
// CHECK-DAG:  arith.extf %{{.*}} : f16 to f32
// CHECK:      %[[PAGE:.*]] = linalg.index 0
// CHECK:      arith.addi %[[PAGE]], %[[FIRST]]
// CHECK:      linalg.index 2
// CHECK:   tile.store ragged %{{.*}} : tensor<?x4x32xf32>
func.func @map(%kv: !table, %q: !queries, %pool: !pool) -> !terms {
  %terms = vortex.map %q, %pool over %kv : !queries, !pool, !table -> !terms {
  ^bb0(%x: f32, %y: f32):
    %position = vortex.index position : index
    %column = vortex.index column : index
    %is_early = arith.cmpi slt, %position, %column : index
    %term = arith.select %is_early, %x, %y : f32
    vortex.yield %term : f32
  }
  return %terms : !terms
}

// CHECK-LABEL: @mean(
// CHECK: %[[FOUR:.*]] = arith.constant 4.0
// CHECK: tile.row_table
// CHECK:   %[[SUMS:.*]] = linalg.generic {{.*}} ["parallel", "reduction", "parallel"]
// CHECK:     arith.addf
// CHECK:   linalg.generic {{.*}} ins(%[[SUMS]] :
// CHECK:     %[[MEAN:.*]] = arith.divf %{{.*}}, %[[FOUR]]
// CHECK:     arith.truncf %[[MEAN]] : f32 to f16
func.func @mean(%kv: !table, %q: !queries) -> !vortex.vtensor<?x1x32xf16, batched> {
  %mean = vortex.reduce mean %q axis 1 over %kv
      : !queries, !table -> !vortex.vtensor<?x1x32xf16, batched>
  return %mean : !vortex.vtensor<?x1x32xf16, batched>
}

// CHECK-LABEL: @store(
// CHECK: %[[X:.*]] = tile.gather batched {{.*}} -> tensor<32xf32>
// CHECK: %[[TILES:.*]] = linalg.generic {{.*}} ins(%[[X]] : {{.*}} : tensor<?x32xf16>)
// CHECK:   arith.truncf
// CHECK: tile.store paged %[[TILES]]
func.func @store(%kv: !table, %x: !vortex.vtensor<?x1x32xf32, batched>, %pool: !pool) {
  vortex.store %x, %pool over %kv : !vortex.vtensor<?x1x32xf32, batched>, !pool, !table
  return
}
