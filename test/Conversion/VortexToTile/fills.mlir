// RUN: vortex-opt %s --convert-vortex-to-tile | FileCheck %s

!table = !vortex.page_table<page_size = 4>
!state = !vortex.vtensor<?x2x3xf32, paged>
!tokens = !vortex.vtensor<?x4x8xbf16, paged>
!half = !vortex.vtensor<?x1x1xf16, paged>
!e4m3 = !vortex.vtensor<?x1x1xf8E4M3FN, paged>
!e5m2 = !vortex.vtensor<?x1x1xf8E5M2, paged>

// CHECK-LABEL: @reset(
// CHECK-SAME: %[[SLOTS:[^:]+]]: tensor<?xi64>, %[[STATE:[^:]+]]:
// CHECK: %[[TABLE:.*]] = tile.completed_table %[[SLOTS]] {kv_heads = 2 : i64}
// CHECK: %[[POOL:.*]] = tile.to_memref %[[STATE]]
// CHECK: tile.rows %[[TABLE]] {schedule = #vortex.schedule<warps = 2>}
// CHECK:   %[[VALUE:.*]] = arith.constant 5.000000e-01 : f32
// CHECK:   %[[TILES:.*]] = linalg.fill ins(%[[VALUE]] : f32) outs(%{{.*}} : tensor<?x2x3xf32>)
// CHECK:   tile.store paged %[[TILES]], %[[POOL]][%[[TABLE]], {{[^]]*}}] :
func.func @reset(%slots: tensor<?xi64>, %state: !state) {
  %completed = vortex.completed_pages %slots {kv_heads = 2} : tensor<?xi64> -> !table
  vortex.fill %state with 0.5 over %completed {schedule = #vortex.schedule<warps = 2>} : !state, !table
  return
}

// CHECK-LABEL: @fill_tail(
// CHECK-SAME: %[[KV:[^:]+]]: !vortex.page_table
// CHECK: %[[LAST:.*]] = tile.last_pages %[[KV]]
// CHECK: tile.rows %[[LAST]]
// CHECK-NEXT: ^bb0(%[[ROW:[^:]+]]: index
// CHECK:   %[[USED:.*]] = tile.last_page_len %[[KV]][%[[ROW]]]
// CHECK:   tile.store paged %{{.*}}[%[[LAST]], %[[ROW]], {{.*}}] first_line %[[USED]] : tensor<?x4x8xbf16>
func.func @fill_tail(%kv: !table, %k: !tokens) {
  vortex.fill_tail %k with 0.0 over %kv : !tokens, !table
  return
}

// CHECK-LABEL: @rounded_values(
func.func @rounded_values(%kv: !table, %bf16: !tokens, %f16: !half, %e4m3: !e4m3, %e5m2: !e5m2) {
  // Ties go to the even neighbour.
  // CHECK: arith.constant 2.560000e+02 : bf16
  vortex.fill %bf16 with 257.0 over %kv : !tokens, !table
  // CHECK: arith.constant 2.600000e+02 : bf16
  vortex.fill %bf16 with 259.0 over %kv : !tokens, !table

  // Only fp8 saturates.
  // CHECK: arith.constant 0x7C00 : f16
  vortex.fill %f16 with 1.0e6 over %kv : !half, !table
  // CHECK: arith.constant 4.480000e+02 : f8E4M3FN
  vortex.fill %e4m3 with 1.0e6 over %kv : !e4m3, !table
  // CHECK: arith.constant -5.734400e+04 : f8E5M2
  vortex.fill %e5m2 with 0xFF800000 over %kv : !e5m2, !table

  // A NaN and a zero's sign stay.
  // CHECK: arith.constant 0x7F : f8E4M3FN
  vortex.fill %e4m3 with 0x7FC00000 over %kv : !e4m3, !table
  // CHECK: arith.constant -0.000000e+00 : f8E4M3FN
  vortex.fill %e4m3 with -0.0 over %kv : !e4m3, !table
  return
}
