// RUN: vortex-opt %s --vortex-lower-to-linalg --tile-form-kernels --tile-plan-memory -o %t
// RUN: vortex-opt %t --tile-expand-selections=target=sm_90a | vortex-opt | FileCheck %s --check-prefixes=CHECK,GPU
// RUN: vortex-opt %t --tile-expand-selections=target=cpu | vortex-opt \
// RUN:   | FileCheck %s --check-prefixes=CHECK,CPU --implicit-check-not=nvvm. --implicit-check-not=gpu.barrier
// RUN: vortex-compile %s --target=sm_90a --emit=ptx -o - | FileCheck %s --check-prefix=PTX --implicit-check-not=fence

!table = !vortex.page_table<page_size = 16>
!scores = !vortex.vtensor<?x1x1xf32, ragged>
!pool = !vortex.vtensor<?x1x1xf32, paged>
!packed = !vortex.vtensor<?x16x32xbf16, paged>
!strided = !vortex.vtensor<?x16x32xbf16, paged, heads = 2, strides = [1024, 32, 64]>
!products = !vortex.vtensor<?x16x16xf32, ragged>

// The table may come from the kernel before, so the wait comes first.
// CHECK-LABEL: @alone
// GPU:         scf.if
// GPU:         tile.kernel max_workers {{.+}} warps = 16, blocks = 2>
// GPU-DAG:     tile.block_buffer : memref<2052xi32, #gpu.address_space<workgroup>>
// GPU-NOT:     memref.load
// GPU:         nvvm.griddepcontrol wait
// GPU:         memref.atomic_rmw addi
// GPU:         tile.kernel max_workers {{.+}} warps = 4, blocks = 8>
// CPU:         tile.kernel max_workers {{.+}} warps = 1, blocks = 4>
// CPU:         memref.alloca() {{.+}} : memref<260xi32>
// CPU-NOT:     tile.kernel
// PTX:         .maxnreg 48
// PTX:         atom{{.*}}.shared.add.u32
func.func @alone(%kv: !table, %scores: !scores) -> !table {
  %kept = vortex.topk %scores over %kv {k = 8} : !scores, !table -> !table
  return %kept : !table
}

// After a kernel of the same function, only the scores have to wait.
// CHECK-LABEL: @after_scoring
// CHECK:       tile.rows
// GPU:         tile.kernel max_workers {{.+}} warps = 2, blocks = 3>
// GPU-NOT:     nvvm.griddepcontrol
// GPU:         memref.load {{.+}} : memref<?xi32>
// GPU-NOT:     memref.load {{.+}} : memref<?x1x1xf32>
// GPU:         memref.store {{.+}} : memref<?xi32>
// GPU-NOT:     memref.load {{.+}} : memref<?x1x1xf32>
// GPU:         nvvm.griddepcontrol wait
// GPU-NEXT:    nvvm.griddepcontrol launch_dependents
// GPU:         memref.load {{.+}} : memref<?x1x1xf32>
// GPU-NOT:     tile.kernel
func.func @after_scoring(%kv: !table, %pool: !pool) -> !table {
  %kept = vortex.topk %pool over %kv {k = 8, schedule = #vortex.schedule<warps = 2, blocks = 3>}
      : !pool, !table -> !table
  return %kept : !table
}

// CHECK-LABEL: @union
// CHECK:       tile.kernel
// CHECK:       tile.report not_a_selection
// CHECK:       tile.kernel
// CHECK-NOT:   tile.{{mark_union|topk}}
func.func @union(%kv: !table, %a: !table, %b: !table) -> !table {
  %both = vortex.union %a, %b over %kv : !table, !table, !table -> !table
  return %both : !table
}

// Likely pages of the pools that are read next go to L2, by a group of lanes where lines lie apart. That
// starts before the first keys are counted, and goes on in each round.
// CHECK-LABEL: @prefetch
// GPU:         nvvm.griddepcontrol wait
// GPU-NOT:     memref.atomic_rmw
// GPU:         nvvm.cp.async.bulk.prefetch %{{.+}}, %c1024_i32
// GPU-COUNT-3: gpu.shuffle xor
// GPU:         memref.prefetch {{.+}} strided<
// GPU:         memref.atomic_rmw
// GPU:         nvvm.cp.async.bulk.prefetch
// PTX:         cp.async.bulk.prefetch.L2.global
func.func @prefetch(%kv: !table, %scores: !scores, %x: !packed, %y: !strided) -> !products {
  %kept = vortex.topk %scores over %kv {k = 8, schedule = #vortex.schedule<warps = 4>}
      : !scores, !table -> !table
  %products = vortex.gemm %x, %y over %kept : !packed, !strided, !table -> !products
  return %products : !products
}
