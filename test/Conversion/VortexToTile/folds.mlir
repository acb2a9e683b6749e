// RUN: vortex-opt %s --convert-vortex-to-tile | vortex-opt | FileCheck %s

!table = !vortex.page_table<page_size = 8>
!queries = !vortex.vtensor<?x4x32xbf16, batched>
!tokens = !vortex.vtensor<?x8x32xf8E4M3FN, paged>
!logits = !vortex.vtensor<?x1x4xf32, ragged>

// CHECK-LABEL: @attention
// CHECK:       %[[TOKENS:.*]] = tile.token_table
// CHECK:       tile.rows %[[TOKENS]]
// CHECK:         tile.running %{{.*}} : tensor<4xf32>, tensor<4xf32>, tensor<4x32xf32>
// CHECK:         tile.gather paged {{.*}} -> tensor<?x32xf8E4M3FN>
// CHECK:         arith.truncf %{{.*}} : f32 to f16
// CHECK:         iterator_types = ["reduction", "parallel", "parallel"]} ins({{.*}} : tensor<?x32xf8E4M3FN>, tensor<?x4xf16>)
// CHECK:         tile.fold {{.*}} into(%{{.*}} : memref<?x4x32xbf16>)
// CHECK-SAME:    merge
// CHECK:         finish
// CHECK:           tile.yield %{{.*}} : bf16
func.func @attention(%kv: !table, %q: !queries, %k: !tokens, %v: !tokens) -> !queries {
  %out = vortex.attention %q, %k, %v over %kv : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}

// CHECK-LABEL: @softmax
// CHECK:       tile.rows
// CHECK:         tile.row_begin
// CHECK:         tile.fold {{.*}} into(%[[MAX:[0-9]+]], %[[SUM:[0-9]+]] :
// CHECK:       tile.rows
// CHECK:         tile.gather batched %[[MAX]]
// CHECK:         tile.gather batched %[[SUM]]
// CHECK:         tile.store ragged
func.func @softmax(%kv: !table, %x: !logits) -> !logits {
  %y = vortex.softmax %x over %kv {skip_last = 1} : !logits, !table -> !logits
  return %y : !logits
}

// CHECK-LABEL: @mean
// CHECK:       tile.fold {{.*}} identity [0.000000e+00]
// CHECK:       finish
// CHECK:         tile.row_end
// CHECK:         arith.divf
func.func @mean(%kv: !table, %x: !logits) -> !vortex.vtensor<?x1x4xf32, batched> {
  %y = vortex.reduce mean %x axis 0 over %kv : !logits, !table -> !vortex.vtensor<?x1x4xf32, batched>
  return %y : !vortex.vtensor<?x1x4xf32, batched>
}
