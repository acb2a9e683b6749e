// RUN: vortex-opt %s --convert-vortex-to-tile | FileCheck %s

!new = tensor<?x2x8xbf16>
!pool = !vortex.vtensor<?x4x8xf8E4M3FN, paged>

// CHECK-LABEL: @append(
// CHECK-SAME: %[[NEW:[^:]+]]: tensor<?x2x8xbf16>, %{{.*}}, %[[SLOTS:[^:]+]]: tensor<?xi32>, %[[SCALE:[^:]+]]: tensor<f32>
// CHECK: %[[PAGES:.*]] = tile.completed_table %[[SLOTS]] {kv_heads = 2 : i64}
// CHECK: %[[LINES:.*]] = tile.slot_lines %[[PAGES]]
// CHECK: %[[TOKENS:.*]] = tile.per_row %[[NEW]] over %[[PAGES]]
// CHECK: %[[MEMORY:.*]] = bufferization.to_buffer %[[SCALE]] read_only
// CHECK: tile.rows %[[LINES]]
// CHECK:   tile.gather ragged %[[TOKENS]]{{.*}} -> tensor<?x8xbf16>
// CHECK:   %[[DIVISOR:.*]] = tile.peek %[[MEMORY]][]
// CHECK:     arith.divf %{{.*}}, %[[DIVISOR]]
// CHECK:     arith.minimumf
// CHECK:   tile.store paged {{.*}} : tensor<?x8xf8E4M3FN>, memref<?x4x8xf8E4M3FN>
func.func @append(%new: !new, %k: !pool, %slots: tensor<?xi32>, %scale: tensor<f32>) {
  vortex.append %new, %k, %slots scale(%scale : tensor<f32>) : !new, !pool, tensor<?xi32>
  return
}
