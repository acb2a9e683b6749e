// RUN: vortex-opt %s --vortex-lower-to-linalg --tile-fuse-chains --tile-form-kernels --tile-plan-memory \
// RUN:   --tile-schedule=target=sm_90a --verify-diagnostics | FileCheck %s

!table = !vortex.page_table<page_size = 16>
!queries = !vortex.vtensor<?x4x128xbf16, batched>
!summary = !vortex.vtensor<?x1x128xbf16, paged>
!terms = !vortex.vtensor<?x4x128xf32, ragged>
!heads = !vortex.vtensor<?x4x1xf32, ragged>

// CHECK-LABEL: @outweighed
// CHECK: mma = false, stages = 2
func.func @outweighed(%kv: !table, %q: !queries, %mean: !summary, %spread: !summary) -> !heads {
  // expected-remark @below {{contraction runs on FMA units, not tensor cores: its kernel does as much other work, which would be padded too}}
  %logits = vortex.gemm %mean, %q over %kv : !summary, !queries, !table -> !heads
  %terms = vortex.map %q, %spread over %kv : !queries, !summary, !table -> !terms {
  ^bb0(%x: f32, %y: f32):
    %product = arith.mulf %x, %y : f32
    vortex.yield %product : f32
  }
  %norms = vortex.reduce l2norm %terms axis 2 over %kv : !terms, !table -> !heads
  %bounds = vortex.map %logits, %norms over %kv : !heads, !heads, !table -> !heads {
  ^bb0(%x: f32, %y: f32):
    %sum = arith.addf %x, %y : f32
    vortex.yield %sum : f32
  }
  return %bounds : !heads
}

// So does a product that cannot use them itself.
// CHECK-LABEL: @beside_f32
// CHECK: mma = false, stages = 2
!wide = !vortex.vtensor<?x4x128xf32, batched>
func.func @beside_f32(%kv: !table, %q: !queries, %w: !wide, %x: !summary, %y: !summary) -> (!heads, !heads) {
  // expected-remark @below {{its kernel does as much other work}}
  %first = vortex.gemm %x, %q over %kv : !summary, !queries, !table -> !heads
  // expected-remark @below {{no 16-bit type holds both}}
  %second = vortex.gemm %y, %w over %kv : !summary, !wide, !table -> !heads
  return %first, %second : !heads, !heads
}

// Sixteen heads in f32 take the registers of two warps, which keeps the ring.
// CHECK-LABEL: @wide_step
// CHECK: <tile = [{{[0-9]+}}, 16, 128], {{.+}} stages = 4, warps = 8, blocks = 1>
!sixteen = !vortex.vtensor<?x16x128xf32, batched>
!logits = !vortex.vtensor<?x16x1xf32, ragged>
func.func @wide_step(%kv: !table, %q: !sixteen, %x: !summary) -> !logits {
  // expected-remark @below {{no 16-bit type holds both}}
  %logits = vortex.gemm %x, %q over %kv : !summary, !sixteen, !table -> !logits
  return %logits : !logits
}

// More warps would spill them.
// CHECK-LABEL: @too_many_for_a_wide_step
// CHECK: stages = 0, warps = 16
func.func @too_many_for_a_wide_step(%kv: !table, %q: !sixteen, %x: !summary) -> !logits {
  // expected-remark @below {{no 16-bit type holds both}}
  %logits = vortex.gemm %x, %q over %kv {schedule = #vortex.schedule<warps = 16>} : !summary, !sixteen, !table -> !logits
  return %logits : !logits
}

// A second block of a fold would find no registers. The loop after it reads
// little for each page, but keeps its steps short.
// CHECK-LABEL: @small_fold
// CHECK: mma = true, stages = 4, warps = 8, blocks = 1>
// CHECK: <tile = [128],
!scores = !vortex.vtensor<?x1x1xf32, ragged>
func.func @small_fold(%kv: !table, %q: !queries, %x: !summary) -> !scores {
  %logits = vortex.gemm %x, %q over %kv : !summary, !queries, !table -> !heads
  %best = vortex.reduce max %logits axis 1 over %kv : !heads, !table -> !scores
  // expected-remark @below {{it needs a result over the whole row}}
  %shares = vortex.softmax %best over %kv : !scores, !table -> !scores
  return %shares : !scores
}
