// RUN: vortex-opt %s --convert-vortex-to-tile --mlir-print-local-scope | FileCheck %s

!table = !vortex.page_table<page_size = 16>
!query = !vortex.vtensor<?x1x128xbf16, batched>
!queries = !vortex.vtensor<?x4x128xbf16, batched>
!centroids = !vortex.vtensor<?x1x128xf16, paged>
!keys = !vortex.vtensor<?x16x128xf8E4M3FN, paged, heads = 8, strides = [16384, 128, 1024]>
!scores = !vortex.vtensor<?x1x1xf32, ragged>
!logits = !vortex.vtensor<?x16x4xf32, ragged>

// CHECK-LABEL: @gemv(
// CHECK-SAME: %[[KV:[^:]+]]: !vortex.page_table<page_size = 16>, %[[Q:[^:]+]]: !vortex.vtensor<?x1x128xbf16, batched>, %[[POOL:[^:]+]]:
// CHECK-NEXT: %[[Q_MEM:.*]] = tile.to_memref %[[Q]]
// CHECK-NEXT: %[[POOL_MEM:.*]] = tile.to_memref %[[POOL]]
// CHECK-NEXT: %[[OUT:.*]] = tile.alloc ragged %[[KV]] : {{.*}} -> memref<?x1x1xf32>
// CHECK-NEXT: tile.rows %[[KV]] :
// CHECK-NEXT: ^bb0(%[[ROW:.*]]: index, %[[FROM:.*]]: index, %[[TO:.*]]: index):
// CHECK-NEXT:   %[[X:.*]] = tile.gather batched %[[Q_MEM]][%[[KV]], %[[ROW]]] : {{.*}} -> tensor<128xbf16>
// CHECK-NEXT:   %[[Y:.*]] = tile.gather paged %[[POOL_MEM]][%[[KV]], %[[ROW]], %[[FROM]], %[[TO]]] : {{.*}} -> tensor<?x128xf16>
// CHECK-NEXT:   %[[PAGES:.*]] = arith.subi %[[TO]], %[[FROM]]
// CHECK-NEXT:   %[[EMPTY:.*]] = tensor.empty(%[[PAGES]]) : tensor<?xf32>
// CHECK-NEXT:   %[[ZERO:.*]] = arith.constant 0.000000e+00 : f32
// CHECK-NEXT:   %[[ZEROS:.*]] = linalg.fill ins(%[[ZERO]] : f32) outs(%[[EMPTY]] :
// CHECK-NEXT:   %[[SUMS:.*]] = linalg.generic
// CHECK-SAME:     (d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>
// CHECK-SAME:     ["parallel", "reduction"]} ins(%[[X]], %[[Y]] : {{.*}} outs(%[[ZEROS]] :
// CHECK-NEXT:   ^bb0(%[[A:.*]]: bf16, %[[B:.*]]: f16, %[[SUM:.*]]: f32):
// CHECK-NEXT:     %[[WIDE_A:.*]] = arith.extf %[[A]] : bf16 to f32
// CHECK-NEXT:     %[[WIDE_B:.*]] = arith.extf %[[B]] : f16 to f32
// CHECK-NEXT:     %[[PRODUCT:.*]] = arith.mulf %[[WIDE_A]], %[[WIDE_B]]
// CHECK-NEXT:     %[[NEXT:.*]] = arith.addf %[[SUM]], %[[PRODUCT]]
// CHECK-NEXT:     linalg.yield %[[NEXT]]
// CHECK-NEXT:   }
// CHECK-NEXT:   tile.store ragged %[[SUMS]], %[[OUT]][%[[KV]], %[[ROW]], %[[FROM]], %[[TO]]]
// CHECK-NEXT: }
// CHECK-NEXT: %[[RESULT:.*]] = tile.to_vtensor %[[OUT]]
// CHECK-NEXT: return %[[RESULT]]
func.func @gemv(%kv: !table, %q: !query, %pool: !centroids) -> !scores {
  %scores = vortex.gemv %q, %pool over %kv : !query, !centroids, !table -> !scores
  return %scores : !scores
}

// The loops are pages, lines of y, lines of x, and the sum.
// CHECK-LABEL: @gemm(
// CHECK: tile.rows %{{.*}} {schedule = #vortex.schedule<stages = 2>}
// CHECK: tile.gather batched {{.*}} -> tensor<4x128xbf16>
// CHECK: tile.gather paged {{.*}} : memref<?x8x16x128xf8E4M3FN, strided<[16384, 128, 1024, 1]>>, {{.*}} -> tensor<?x16x128xf8E4M3FN>
// CHECK: linalg.generic {{.*}} -> (d2, d3)>, {{.*}} -> (d0, d1, d3)>, {{.*}} -> (d0, d1, d2)>
// CHECK-SAME: ["parallel", "parallel", "parallel", "reduction"]
// CHECK: tile.store ragged {{.*}} : tensor<?x16x4xf32>, memref<?x16x4xf32>
func.func @gemm(%kv: !table, %q: !queries, %k: !keys) -> !logits {
  %logits = vortex.gemm %q, %k over %kv {schedule = #vortex.schedule<stages = 2>}
      : !queries, !keys, !table -> !logits
  return %logits : !logits
}

// CHECK-LABEL: @all_batched(
// CHECK-SAME: %[[KV:[^:]+]]: !vortex.page_table
// CHECK: %[[ROWS:.*]] = tile.row_table %[[KV]]
// CHECK: %[[OUT:.*]] = tile.alloc batched %[[KV]]
// CHECK: tile.rows %[[ROWS]]
// CHECK: %[[X:.*]] = tile.gather ragged %{{.*}}[%[[ROWS]], {{.*}} -> tensor<?x4x128xbf16>
// CHECK: %[[Y:.*]] = tile.gather ragged %{{.*}}[%[[ROWS]], {{.*}} -> tensor<?x4x128xbf16>
// CHECK: linalg.generic {{.*}} -> (d0, d2, d3)>, {{.*}} -> (d0, d1, d3)>, {{.*}} ins(%[[X]], %[[Y]] :
// CHECK: tile.store ragged %{{.*}}, %[[OUT]][%[[ROWS]],
func.func @all_batched(%kv: !table, %q: !queries) -> !vortex.vtensor<?x4x4xf32, batched> {
  %gram = vortex.gemm %q, %q over %kv : !queries, !queries, !table -> !vortex.vtensor<?x4x4xf32, batched>
  return %gram : !vortex.vtensor<?x4x4xf32, batched>
}

!scale = !vortex.vtensor<?x1x1xf32, batched>

// The second loop reads the first one's memory, and has nothing to sum or widen.
// CHECK-LABEL: @chain(
// CHECK: %[[FIRST:.*]] = tile.alloc
// CHECK-NOT: tile.to_vtensor
// CHECK: tile.gather batched {{.*}} -> tensor<f32>
// CHECK-NEXT: tile.gather ragged %[[FIRST]][{{.*}} -> tensor<?xf32>
// CHECK: linalg.generic {{.*}}(d0) -> ()>, {{.*}} ["parallel"]}
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
func.func @chain(%kv: !table, %q: !query, %pool: !centroids, %scale: !scale) -> !scores {
  %scores = vortex.gemv %q, %pool over %kv : !query, !centroids, !table -> !scores
  %scaled = vortex.gemv %scale, %scores over %kv : !scale, !scores, !table -> !scores
  return %scaled : !scores
}

// CHECK-LABEL: @rounds_once(
// CHECK: %[[SUMS:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<?xf32>)
// CHECK: %[[ROUNDED:.*]] = linalg.generic {{.*}} ins(%[[SUMS]] : tensor<?xf32>) outs(%{{.*}} : tensor<?xbf16>)
// CHECK-NEXT: ^bb0(%[[SUM:[^:]+]]: f32
// CHECK-NEXT: arith.truncf %[[SUM]] : f32 to bf16
// CHECK: tile.store ragged %[[ROUNDED]]
func.func @rounds_once(%kv: !table, %q: !query, %pool: !centroids) -> !vortex.vtensor<?x1x1xbf16, ragged> {
  %scores = vortex.gemv %q, %pool over %kv : !query, !centroids, !table -> !vortex.vtensor<?x1x1xbf16, ragged>
  return %scores : !vortex.vtensor<?x1x1xbf16, ragged>
}

// CHECK-LABEL: @fp8_saturates(
// CHECK: %[[LOW:.*]] = arith.constant -4.480000e+02 : f32
// CHECK-NEXT: %[[HIGH:.*]] = arith.constant 4.480000e+02 : f32
// CHECK-NEXT: %[[RAISED:.*]] = arith.maximumf %{{.*}}, %[[LOW]]
// CHECK-NEXT: %[[CLAMPED:.*]] = arith.minimumf %[[RAISED]], %[[HIGH]]
// CHECK-NEXT: arith.truncf %[[CLAMPED]] : f32 to f8E4M3FN
func.func @fp8_saturates(%kv: !table, %q: !query, %pool: !centroids) -> !vortex.vtensor<?x1x1xf8E4M3FN, ragged> {
  %scores = vortex.gemv %q, %pool over %kv : !query, !centroids, !table -> !vortex.vtensor<?x1x1xf8E4M3FN, ragged>
  return %scores : !vortex.vtensor<?x1x1xf8E4M3FN, ragged>
}
