// RUN: vortex-opt %s --convert-vortex-to-tile | FileCheck %s

!table = !vortex.page_table<page_size = 16>
!queries = !vortex.vtensor<?x4x128xbf16, batched>
!wide = !vortex.vtensor<?x4x128xf32, batched>
!summary = !vortex.vtensor<?x1x128xbf16, paged>
!halves = !vortex.vtensor<?x1x128xf16, paged>
!logits = !vortex.vtensor<?x1x4xf32, ragged>

// Only the map that is multiplied changes its type.
// CHECK-LABEL: @exact
// CHECK:       tile.alloc batched {{.+}} -> memref<?x4x128xf32>
// CHECK:       tile.alloc batched {{.+}} -> memref<?x4x128xbf16>
// CHECK:       ins({{.+}} : tensor<4x128xbf16>, tensor<?x128xbf16>)
func.func @exact(%kv: !table, %q: !queries, %k: !summary) -> !logits {
  %negated = vortex.map %q over %kv : !queries, !table -> !wide {
  ^bb0(%x: f32):
    %y = arith.negf %x : f32
    vortex.yield %y : f32
  }
  %chosen = vortex.map %q, %negated over %kv : !queries, !wide, !table -> !wide {
  ^bb0(%x: f32, %y: f32):
    %half = arith.constant 0.5 : f32
    %square = arith.mulf %x, %x : f32
    %isSmall = arith.cmpf olt, %square, %half : f32
    %z = arith.select %isSmall, %half, %y : f32
    vortex.yield %z : f32
  }
  %logits = vortex.gemm %chosen, %k over %kv : !wide, !summary, !table -> !logits
  return %logits : !logits
}

// CHECK-LABEL: @inexact_constant
// CHECK:       ins({{.+}} : tensor<4x128xf32>, tensor<?x128xbf16>)
func.func @inexact_constant(%kv: !table, %q: !queries, %k: !summary) -> !logits {
  %raised = vortex.map %q over %kv : !queries, !table -> !wide {
  ^bb0(%x: f32):
    %tenth = arith.constant 0.1 : f32
    %y = arith.maximumf %x, %tenth : f32
    vortex.yield %y : f32
  }
  %logits = vortex.gemm %raised, %k over %kv : !wide, !summary, !table -> !logits
  return %logits : !logits
}

// f16 does not hold every bf16, and a result keeps its declared type.
// CHECK-LABEL: @other_uses
// CHECK:       ins({{.+}} : tensor<4x128xf32>, tensor<?x128xf16>)
// CHECK:       ins({{.+}} : tensor<4x128xf32>, tensor<?x128xbf16>)
func.func @other_uses(%kv: !table, %q: !queries, %h: !halves, %k: !summary) -> (!wide, !logits, !logits) {
  %sizes = vortex.map %q over %kv : !queries, !table -> !wide {
  ^bb0(%x: f32):
    %y = math.absf %x : f32
    vortex.yield %y : f32
  }
  %first = vortex.gemm %sizes, %h over %kv : !wide, !halves, !table -> !logits
  %second = vortex.gemm %sizes, %k over %kv : !wide, !summary, !table -> !logits
  return %sizes, %first, %second : !wide, !logits, !logits
}
