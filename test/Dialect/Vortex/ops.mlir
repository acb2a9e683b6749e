// RUN: vortex-opt %s | vortex-opt | FileCheck %s
// RUN: vortex-opt %s --mlir-print-op-generic | vortex-opt | FileCheck %s
// RUN: vortex-opt %s --emit-bytecode | vortex-opt | FileCheck %s

!table = !vortex.page_table<page_size = 16>
!batched = !vortex.vtensor<?x1x72xbf16, batched>
!ragged = !vortex.vtensor<?x1x72xf32, ragged>
!paged = !vortex.vtensor<?x1x72xf8E4M3FN, paged>
!row_score = !vortex.vtensor<?x1x1xf16, batched>
!score = !vortex.vtensor<?x1x1xf32, ragged>
!keys = !vortex.vtensor<?x16x72xf8E5M2, paged>

// CHECK-LABEL: @types(
// CHECK-SAME: !vortex.page_table<page_size = 1>
// CHECK-SAME: !vortex.vtensor<?x4096x4096xf16, ragged>
// CHECK-SAME: !vortex.vtensor<?x16x128xbf16, paged, heads = 8, strides = [16384, 128, 1024]>
// CHECK-SAME: !vortex.vtensor<?x16x128xbf16, paged, heads = 8, strides = [2048, 204800, 128]>
// CHECK-SAME: !vortex.vtensor<?x1x7xf32, paged, heads = 1, strides = [9, 1, 1]>
// CHECK-SAME: !vortex.vtensor<?x4x128xbf16, batched, heads = 8, strides = [?, ?, ?]>
func.func private @types(
    !vortex.page_table<page_size = 1>,
    !vortex.vtensor<?x4096x4096xf16, ragged>,
    // [page, token, head, dim]
    !vortex.vtensor<?x16x128xbf16, paged, heads = 8, strides = [16384, 128, 1024]>,
    // [head, page, token, dim]
    !vortex.vtensor<?x16x128xbf16, paged, heads = 8, strides = [2048, 204800, 128]>,
    // The stride of an axis of size 1 does not matter.
    !vortex.vtensor<?x1x7xf32, paged, heads = 1, strides = [9, 1, 1]>,
    !vortex.vtensor<?x4x128xbf16, batched, heads = 8, strides = [?, ?, ?]>)

// CHECK-LABEL: @gemv(
// CHECK-SAME: %[[KV:[a-z0-9]+]]: !vortex.page_table<page_size = 16> {vortex.name = "kv"}, %[[Q:[a-z0-9]+]]: {{.*}}, %[[POOL:[a-z0-9]+]]:
// CHECK: vortex.gemv %[[Q]], %[[POOL]] over %[[KV]] : !vortex.vtensor<?x1x72xbf16, batched>, !vortex.vtensor<?x1x72xf8E4M3FN, paged>, !vortex.page_table<page_size = 16> -> !vortex.vtensor<?x1x1xf32, ragged>
func.func @gemv(%kv: !table {vortex.name = "kv"}, %q: !batched, %pool: !paged)
    -> (!score {vortex.name = "scores"}) {
  %scores = vortex.gemv %q, %pool over %kv : !batched, !paged, !table -> !score
  return %scores : !score
}

// CHECK-LABEL: @format_pairs(
// CHECK: vortex.gemm {{.*}} -> !vortex.vtensor<?x1x1xf16, batched>
// CHECK-COUNT-8: vortex.gemm {{.*}} -> !vortex.vtensor<?x1x1xf32, ragged>
func.func @format_pairs(%kv: !table, %b: !batched, %r: !ragged, %p: !paged) {
  %0 = vortex.gemm %b, %b over %kv : !batched, !batched, !table -> !row_score
  %1 = vortex.gemm %b, %r over %kv : !batched, !ragged, !table -> !score
  %2 = vortex.gemm %b, %p over %kv : !batched, !paged, !table -> !score
  %3 = vortex.gemm %r, %b over %kv : !ragged, !batched, !table -> !score
  %4 = vortex.gemm %r, %r over %kv : !ragged, !ragged, !table -> !score
  %5 = vortex.gemm %r, %p over %kv : !ragged, !paged, !table -> !score
  %6 = vortex.gemm %p, %b over %kv : !paged, !batched, !table -> !score
  %7 = vortex.gemm %p, %r over %kv : !paged, !ragged, !table -> !score
  %8 = vortex.gemm %p, %p over %kv : !paged, !paged, !table -> !score
  return
}

// CHECK-LABEL: @fill_values(
// CHECK-NEXT: vortex.fill %{{.*}} with 5.000000e-01 over %{{.*}} : !vortex.vtensor<?x16x72xf8E5M2, paged>, !vortex.page_table<page_size = 16>
// CHECK-NEXT: with -3.000000e+00 over
// CHECK-NEXT: with 0.000000e+00 over
// CHECK-NEXT: with -0.000000e+00 over
// CHECK-NEXT: with 1.000000e+20 over
// CHECK-NEXT: with 0xFF800000 over
// CHECK-NEXT: vortex.fill_tail %{{.*}} with 0x7FC00000 over
func.func @fill_values(%kv: !table, %k: !keys) {
  vortex.fill %k with 0.5 over %kv : !keys, !table
  vortex.fill %k with -3 over %kv : !keys, !table
  vortex.fill %k with 0 over %kv : !keys, !table
  vortex.fill %k with -0.0 over %kv : !keys, !table
  vortex.fill %k with 100000000000000000000 over %kv : !keys, !table
  vortex.fill %k with 0xFF800000 over %kv : !keys, !table
  vortex.fill_tail %k with 0x7FC00000 over %kv : !keys, !table
  return
}

// CHECK-LABEL: @schedules(
// CHECK-NEXT: over %{{.*}} {schedule = #vortex.schedule<tile = [16, 8, 128], lanes = 8, mma = true, stages = 2, warps = 8, blocks = 2>} :
// CHECK-NEXT: {schedule = #vortex.schedule<mma = false, stages = 0>}
// CHECK-NEXT: {schedule = #vortex.schedule<>}
func.func @schedules(%kv: !table, %q: !batched, %k: !keys) {
  %0 = vortex.gemm %q, %k over %kv
      {schedule = #vortex.schedule<blocks = 2, warps = 8, stages = 2, mma = true, lanes = 8, tile = [16, 8, 128]>}
      : !batched, !keys, !table -> !vortex.vtensor<?x16x1xf32, ragged>
  vortex.fill %k with 0.0 over %kv {schedule = #vortex.schedule<stages = 0, mma = false>} : !keys, !table
  vortex.fill_tail %k with 0.0 over %kv {schedule = #vortex.schedule<>} : !keys, !table
  return
}

// CHECK-LABEL: @completed_pages(
// CHECK-NEXT: vortex.completed_pages %{{.*}} {kv_heads = 2 : i64} : tensor<?xi64> -> !vortex.page_table<page_size = 16>
// CHECK-NEXT: vortex.completed_pages %{{.*}} {kv_heads = 1 : i64} : tensor<?xi32> -> !vortex.page_table<page_size = 16>
func.func @completed_pages(%wide: tensor<?xi64>, %narrow: tensor<?xi32>) {
  %0 = vortex.completed_pages %wide {kv_heads = 2} : tensor<?xi64> -> !table
  %1 = vortex.completed_pages %narrow {kv_heads = 1} : tensor<?xi32> -> !table
  return
}
