// DEFINE: %{plan} = vortex-opt %s --vortex-lower-to-linalg --tile-fuse-chains --tile-form-kernels --tile-plan-memory
// DEFINE: %{join} = --tile-verify-schedule --tile-join-selections
// RUN: %{plan} --tile-schedule=target=sm_90a %{join} | vortex-opt | FileCheck %s
// RUN: %{plan} --tile-schedule=target=sm_80 %{join} | FileCheck %s --check-prefix=AMPERE --implicit-check-not=row_blocks
// RUN: vortex-compile %s --target=sm_90a --remarks --emit=ptx -o %t 2>&1 | FileCheck %s --check-prefix=REMARK
// RUN: FileCheck %s --check-prefix=PTX < %t
// RUN: vortex-opt %s --vortex-lower-to-gpu=target=sm_90a 2>%t.err | FileCheck %s --check-prefix=START
// RUN: FileCheck %s --check-prefix=ONCE --implicit-check-not="no 16-bit type" < %t.err

!table = !vortex.page_table<page_size = 16>
!query = !vortex.vtensor<?x1x128xbf16, batched>
!queries = !vortex.vtensor<?x4x128xbf16, batched>
!summary = !vortex.vtensor<?x1x128xbf16, paged>
!tokens = !vortex.vtensor<?x16x128xbf16, paged>
!scores = !vortex.vtensor<?x1x1xf32, ragged>

// AMPERE: tile.topk

// A barrier lies between an mbarrier's initialisation and its arrival.
// PTX:     .version 8.1
// PTX:     mbarrier.init
// PTX-NOT: mbarrier.arrive
// PTX:     barrier.cluster.wait
// PTX-NOT: mbarrier.arrive
// PTX:     bar.sync
// PTX:     mbarrier.arrive.expect_tx
// PTX:     st.async.shared::cluster

// A block that need not wait lets the next kernel start all the same.
// START:      nvvm.griddepcontrol launch_dependents
// START:      nvvm.griddepcontrol wait
// START-NEXT: nvvm.griddepcontrol launch_dependents
// START-NEXT: } else {
// START-NEXT: nvvm.griddepcontrol launch_dependents

// The scorer leaves the tails to the blocks of the next launch.
// CHECK-LABEL: @step
// CHECK:       tile.rows %[[KV:.+]] tail_rows %[[FIRST:.+]] {tail = 256 : i64}
// CHECK:       scf.if
// CHECK:       tile.kernel max_workers %[[WORKERS:.+]] row_blocks %[[BLOCKS:.+]] continued {{.+}} stages = 4, warps = 8
// CHECK:         tile.rows %[[KV]] tail_rows %[[FIRST]] {tail = 256 : i64}
// CHECK:       tile.kernel max_workers %[[WORKERS]] row_blocks %[[BLOCKS]] attributes {{.+}} warps = 8
// CHECK:         tile.block_buffer : memref<33xi32,
// CHECK:         %[[KEPT:.+]] = tile.block_table %[[KV]]
// CHECK:         tile.topk {{.+}} over %[[KV]] into %[[KEPT]] {{.+}} tail_rows %[[FIRST]]
// CHECK:         %[[TOKENS:.+]] = tile.token_table %[[KEPT]]
// CHECK:         tile.rows %[[TOKENS]]
// CHECK:       } else {
// CHECK:       tile.kernel {{.+}} continued {{.+}} warps = 4
// CHECK:       tile.kernel {{.+}} warps = 4
// CHECK:         tile.topk
// CHECK-NOT:   tile.{{kernel|topk}}
func.func @step(%kv: !table, %probe: !query, %summary: !summary, %q: !queries, %k: !tokens) -> !queries {
  %scores = vortex.gemv %probe, %summary over %kv : !query, !summary, !table -> !scores
  %kept = vortex.topk %scores over %kv {k = 30, keep_first = 1, keep_last = 2} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %k over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}

// CHECK-LABEL: @given_scores
// CHECK-NOT:   {{continued|tail_rows}}
// CHECK:       tile.block_table
// CHECK-NOT:   {{continued|tail_rows}}
func.func @given_scores(%kv: !table, %scores: !scores, %q: !queries, %k: !tokens) -> !queries {
  %kept = vortex.topk %scores over %kv {k = 30} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %k over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}

// The scorer gives up its fold, which the blocks run after their tails.
!logits = !vortex.vtensor<?x1x4xf32, ragged>
// CHECK-LABEL: @softmax
// CHECK:       tile.rows {{.+}} tail_rows
// CHECK:         tile.store ragged %{{.+}}, %[[LOGITS:.+]][
// CHECK-NOT:   tile.{{fold|kernel}}
// CHECK:       scf.if
// CHECK:       tile.kernel {{.+}} continued
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:    tile.rows {{.+}} tail_rows
// CHECK:       tile.kernel {{.+}} continued
// CHECK-NOT:     {{tail_rows|paged}}
// CHECK:         tile.gather ragged %[[LOGITS]][
// CHECK-NOT:     tile.store
// CHECK:         tile.fold
// CHECK:       tile.kernel {{.+}} continued
// CHECK-NOT:     tail_rows
// CHECK:         tile.store ragged
// CHECK-NOT:   {{continued|tail_rows}}
// CHECK:         tile.rows
// START-LABEL: gpu.func @softmax_kernel
// START:       nvvm.cluster.arrive{{$}}
// START-NEXT:  nvvm.cluster.wait
func.func @softmax(%kv: !table, %summary: !summary, %q: !queries, %k: !tokens) -> !queries {
  %logits = vortex.gemm %q, %summary over %kv : !queries, !summary, !table -> !logits
  %shares = vortex.softmax %logits over %kv : !logits, !table -> !logits
  %scores = vortex.reduce max %shares axis 2 over %kv : !logits, !table -> !scores
  %kept = vortex.topk %scores over %kv {k = 30} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %k over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}

// The scorer's second schedule repeats no remark.
// ONCE: remark: contraction runs on FMA units, not tensor cores: no 16-bit type
!exact = !vortex.vtensor<?x4x128xf32, batched>
// CHECK-LABEL: @f32_softmax
func.func @f32_softmax(%kv: !table, %probes: !exact, %summary: !summary, %q: !queries, %k: !tokens) -> !queries {
  %logits = vortex.gemm %probes, %summary over %kv : !exact, !summary, !table -> !logits
  %shares = vortex.softmax %logits over %kv : !logits, !table -> !logits
  %scores = vortex.reduce max %shares axis 2 over %kv : !logits, !table -> !scores
  %kept = vortex.topk %scores over %kv {k = 30} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %k over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}

// A given schedule holds, even if it is the one that would be chosen.
// CHECK-LABEL: @scheduled_softmax
// CHECK:       tile.kernel attributes {{.+}} stages = 4
// CHECK-NOT:     tail_rows
// CHECK:         tile.fold
// CHECK:       tile.kernel {{.+}} continued
// CHECK-NOT:     tile.fold
// CHECK:         tile.topk
func.func @scheduled_softmax(%kv: !table, %summary: !summary, %q: !queries, %k: !tokens) -> !queries {
  %logits = vortex.gemm %q, %summary over %kv {schedule = #vortex.schedule<stages = 4>} : !queries, !summary, !table -> !logits
  %shares = vortex.softmax %logits over %kv : !logits, !table -> !logits
  %scores = vortex.reduce max %shares axis 2 over %kv : !logits, !table -> !scores
  %kept = vortex.topk %scores over %kv {k = 30} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %k over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}

// CHECK-LABEL: @scheduled_shares
// CHECK:       tile.kernel attributes {{.+}} warps = 16, blocks = 2
// CHECK:       scf.if
func.func @scheduled_shares(%kv: !table, %logits: !logits, %q: !queries, %k: !tokens) -> !queries {
  %shares = vortex.softmax %logits over %kv : !logits, !table -> !logits
  %scores = vortex.reduce max %shares axis 2 over %kv {schedule = #vortex.schedule<warps = 16, blocks = 2>} : !logits, !table -> !scores
  %kept = vortex.topk %scores over %kv {k = 30} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %k over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}

// Sixteen numbers for each page are too many for one block.
!sixteen = !vortex.vtensor<?x1x16xf32, ragged>
// CHECK-LABEL: @wide_softmax
// CHECK:       tile.fold
// CHECK:       tile.kernel attributes
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:    tile.rows {{.+}} tail_rows
func.func @wide_softmax(%kv: !table, %logits: !sixteen, %q: !queries, %k: !tokens) -> !queries {
  %shares = vortex.softmax %logits over %kv : !sixteen, !table -> !sixteen
  %scores = vortex.reduce max %shares axis 2 over %kv : !sixteen, !table -> !scores
  %kept = vortex.topk %scores over %kv {k = 30} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %k over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}

// None of the rest is joined.

// CHECK-LABEL: @table_is_a_result
// CHECK-NOT:   row_blocks
func.func @table_is_a_result(%kv: !table, %scores: !scores, %q: !queries, %k: !tokens) -> (!queries, !table) {
  %kept = vortex.topk %scores over %kv {k = 30} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %k over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %out, %kept : !queries, !table
}

// CHECK-LABEL: @two_readers
// CHECK-NOT:   row_blocks
func.func @two_readers(%kv: !table, %scores: !scores, %q: !queries, %k: !tokens, %v: !tokens) -> (!queries, !queries) {
  %kept = vortex.topk %scores over %kv {k = 30} : !scores, !table -> !table
  %first = vortex.attention %q, %k, %k over %kept : !queries, !tokens, !tokens, !table -> !queries
  %second = vortex.attention %q, %v, %v over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %first, %second : !queries, !queries
}

// CHECK-LABEL: @ratio
// CHECK-NOT:   row_blocks
func.func @ratio(%kv: !table, %scores: !scores, %q: !queries, %k: !tokens) -> !queries {
  %kept = vortex.topk %scores over %kv {k = 30, ratio = 0.1 : f32} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %k over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}

// CHECK-LABEL: @over_4_megabytes
// CHECK-NOT:   row_blocks
func.func @over_4_megabytes(%kv: !table, %scores: !scores, %q: !queries, %k: !tokens, %v: !tokens) -> !queries {
  %kept = vortex.topk %scores over %kv {k = 513} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %v over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}

// REMARK:      remark: this selection has a launch of its own: {{.+}} bytes of shared memory, but sm_90a allows 232448
// CHECK-LABEL: @many_heads
// CHECK-NOT:   row_blocks
!wide = !vortex.vtensor<?x64x128xbf16, batched>
func.func @many_heads(%kv: !table, %scores: !scores, %q: !wide, %k: !tokens, %v: !tokens) -> !wide {
  %kept = vortex.topk %scores over %kv {k = 30} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %v over %kept : !wide, !tokens, !tokens, !table -> !wide
  return %out : !wide
}

// CHECK-LABEL: @scheduled
// CHECK-NOT:   row_blocks
func.func @scheduled(%kv: !table, %scores: !scores, %q: !queries, %k: !tokens) -> !queries {
  %kept = vortex.topk %scores over %kv {k = 30, schedule = #vortex.schedule<warps = 4>} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %k over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}

// CHECK-LABEL: @unfused
// CHECK-NOT:   row_blocks
func.func @unfused(%kv: !table, %scores: !scores, %q: !queries, %k: !tokens) -> !queries attributes {vortex.unfused} {
  %kept = vortex.topk %scores over %kv {k = 30} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %k over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}
