// RUN: vortex-opt %s | vortex-opt | FileCheck %s
// RUN: vortex-opt %s --mlir-print-op-generic | vortex-opt | FileCheck %s

!table = !vortex.page_table<page_size = 8>
!queries = !vortex.vtensor<?x4x32xbf16, batched>
!tokens = !vortex.vtensor<?x8x32xbf16, paged>
!heads = !vortex.vtensor<?x4x1xf32, batched>
!scores = !vortex.vtensor<?x1x1xf32, ragged>
!halves = !vortex.vtensor<?x2x32xf32, ragged>

// CHECK-LABEL: @formulas
func.func @formulas(%kv: !table, %k: !tokens, %s: !scores, %pool: !vortex.vtensor<?x2x32xbf16, paged>) {
  // CHECK: vortex.reduce max %{{.*}} axis 1 over %{{.*}} {group = 4 : i64}
  %0 = vortex.reduce max %k axis 1 over %kv {group = 4} : !tokens, !table -> !halves
  // CHECK: vortex.map %{{.*}}, %{{.*}} over %{{.*}} {schedule = #vortex.schedule<stages = 2>} : !vortex.vtensor<
  %1 = vortex.map %0, %s over %kv {schedule = #vortex.schedule<stages = 2>} : !halves, !scores, !table -> !halves {
  ^bb0(%x: f32, %y: f32):
    // CHECK: vortex.index position : index
    %position = vortex.index position : index
    vortex.yield %x : f32
  }
  // CHECK: vortex.softmax %{{.*}} over %{{.*}} {scale = 5.000000e-01 : f32, skip_last = 1 : i64}
  %2 = vortex.softmax %1 over %kv {scale = 0.5 : f32, skip_last = 1} : !halves, !table -> !halves
  // CHECK: vortex.shift %{{.*}} by -1 over
  %3 = vortex.shift %2 by -1 over %kv : !halves, !table -> !halves
  // CHECK: vortex.transpose %{{.*}} over
  %4 = vortex.transpose %3 over %kv : !halves, !table -> !vortex.vtensor<?x32x2xf32, ragged>
  // CHECK: vortex.reshape %{{.*}} over
  %5 = vortex.reshape %3 over %kv : !halves, !table -> !vortex.vtensor<?x8x8xf32, ragged>
  // CHECK: vortex.repeat %{{.*}} axis 1 over %{{.*}} {interleave}
  %6 = vortex.repeat %3 axis 1 over %kv {interleave} : !halves, !table -> !vortex.vtensor<?x6x32xf32, ragged>
  // CHECK: vortex.store %{{.*}}, %{{.*}} over
  vortex.store %3, %pool over %kv : !halves, !vortex.vtensor<?x2x32xbf16, paged>, !table
  return
}

// CHECK-LABEL: @step
func.func @step(%kv: !table, %q: !queries, %k: !tokens, %s: !scores, %new: tensor<?x2x32xbf16>, %slots: tensor<?xi64>,
                %each: tensor<?xi32>, %ks: f32, %vs: tensor<f32>) {
  // CHECK: vortex.append %{{.*}}, %{{.*}}, %{{.*}} scale(%{{.*}} : f32)
  vortex.append %new, %k, %slots scale(%ks : f32) : tensor<?x2x32xbf16>, !tokens, tensor<?xi64>
  // CHECK: vortex.topk %{{.*}} budgets(%{{.*}} : tensor<?xi32>) over %{{.*}} {k = 3 : i64, ratio = 2.500000e-01 : f32}
  %a = vortex.topk %s budgets(%each : tensor<?xi32>) over %kv {k = 3, ratio = 0.25 : f32} : !scores, !table -> !table
  // CHECK: vortex.union %{{.*}}, %{{.*}} over
  %b = vortex.union %a, %a over %kv : !table, !table, !table -> !table
  // CHECK: vortex.attention %{{.*}} k_scale(%{{.*}} : f32) v_scale(%{{.*}} : tensor<f32>) over
  %out, %lse = vortex.attention %q, %k, %k k_scale(%ks : f32) v_scale(%vs : tensor<f32>) over %b
      : !queries, !tokens, !tokens, !table -> !queries, !heads
  return
}
