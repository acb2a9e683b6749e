// RUN: vortex-opt %s --tile-split-work --split-input-file --verify-diagnostics | FileCheck %s

!table = !vortex.page_table<page_size = 16>
!pool = memref<?x1x128xbf16>
!array = memref<?xi32>

// Only the table and hints come before the wait. The share is then checked, and found again if it is stale.
// CHECK-LABEL: @dependent_launch
// CHECK-SAME: %[[POOL:[^: ]+]]: memref<?x1x128xbf16>, %[[QUERIES:[^:]+]]:
// CHECK: tile.kernel max_workers
// CHECK-NOT: {{tile.gather|tile.store|tile.report}}
// CHECK: %[[IDS:.+]] = tile.page_ids
// CHECK: tile.prefetch paged %[[POOL]][%[[IDS]]] {{.+}} as vector<64x1x128xbf16>
// CHECK-NOT: {{tile.gather|tile.store|tile.report}}
// CHECK: nvvm.griddepcontrol wait
// CHECK-NEXT: nvvm.griddepcontrol launch_dependents
// CHECK: memref.load
// CHECK: nvvm.vote.sync ballot
// CHECK: scf.condition
// CHECK: scf.yield %false
// CHECK: tile.report falling_indptr
// CHECK: tile.report past_capacity
// CHECK: tile.report bad_last_page_len
// CHECK: scf.while
// CHECK: ^bb0(%[[ROW:.+]]: index):
// CHECK: memref.prefetch {{.+}} : memref<?xi32>
// CHECK: %[[HAS_WORK:.+]] = arith.cmpi slt, %[[FROM:[^,]+]], %[[TO:.+]] : index
// CHECK-NEXT: scf.if %[[HAS_WORK]]
// CHECK-NEXT: tile.gather paged %[[POOL]][%{{.+}}, %[[ROW]], %[[FROM]], %[[TO]]]
// CHECK-NEXT: tile.gather batched %[[QUERIES]][%{{.+}}, %[[ROW]]]
func.func @dependent_launch(%array: !array, %pool: !pool, %queries: memref<?x4x128xbf16>, %out: memref<?x1x4xf32>) {
  %kv = tile.csr_table %array, %array, %array : !array, !array, !array -> !table
  tile.kernel attributes {target = "sm_90a", schedule = #vortex.schedule<
      tile = [16, 8, 128], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    tile.rows %kv : !table {
    ^bb0(%row: index, %from: index, %to: index):
      %page = tile.gather paged %pool[%kv, %row, %from, %to] : !pool, !table -> tensor<?x128xbf16>
      %q = tile.gather batched %queries[%kv, %row] : memref<?x4x128xbf16>, !table -> tensor<4x128xbf16>
      %pages = arith.subi %to, %from : index
      %empty = tensor.empty(%pages) : tensor<?x4xf32>
      %zero = arith.constant 0.0 : f32
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x4xf32>) -> tensor<?x4xf32>
      %logits = linalg.generic {indexing_maps = [affine_map<(p, g, d) -> (p, d)>, affine_map<(p, g, d) -> (g, d)>, affine_map<(p, g, d) -> (p, g)>],
          iterator_types = ["parallel", "parallel", "reduction"]}
          ins(%page, %q : tensor<?x128xbf16>, tensor<4x128xbf16>) outs(%zeros : tensor<?x4xf32>) {
      ^bb0(%a: bf16, %b: bf16, %acc: f32):
        %x = arith.extf %a : bf16 to f32
        %y = arith.extf %b : bf16 to f32
        %product = arith.mulf %x, %y : f32
        %sum = arith.addf %acc, %product : f32
        linalg.yield %sum : f32
      } -> tensor<?x4xf32>
      tile.store ragged %logits, %out[%kv, %row, %from, %to] : tensor<?x4xf32>, memref<?x1x4xf32>, !table
    }
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!pool = memref<?x1x128xbf16>
!array = memref<?xi32>

// CHECK-LABEL: @plain_launch
// CHECK-NOT: {{tile.prefetch|griddepcontrol|tile.rows}}
// CHECK: tile.gather
func.func @plain_launch(%array: !array, %pool: !pool) {
  %kv = tile.csr_table %array, %array, %array : !array, !array, !array -> !table
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [16, 128], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    tile.rows %kv : !table {
    ^bb0(%row: index, %from: index, %to: index):
      %page = tile.gather paged %pool[%kv, %row, %from, %to] : !pool, !table -> tensor<?x128xbf16>
      tile.store paged %page, %pool[%kv, %row, %from, %to] : tensor<?x128xbf16>, !pool, !table
    }
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!pool = memref<?x1x128xbf16>
!array = memref<?xi32>

// CHECK-LABEL: @one_lane
// CHECK-NOT: {{gpu\.|nvvm\.|tile.rows}}
// CHECK: tile.gather
func.func @one_lane(%array: !array, %pool: !pool) {
  %kv = tile.csr_table %array, %array, %array : !array, !array, !array -> !table
  tile.kernel attributes {target = "cpu", schedule = #vortex.schedule<
      tile = [16, 128], lanes = 1, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    tile.rows %kv : !table {
    ^bb0(%row: index, %from: index, %to: index):
      %page = tile.gather paged %pool[%kv, %row, %from, %to] : !pool, !table -> tensor<?x128xbf16>
      tile.store paged %page, %pool[%kv, %row, %from, %to] : tensor<?x128xbf16>, !pool, !table
    }
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!pool = memref<?x1x128xbf16>

// A table with one position for each row needs no search.
// CHECK-LABEL: @by_rows
// CHECK: tile.report page_outside_pool
// CHECK-NOT: scf.while
// CHECK: scf.for %[[ROW:[^ ]+]] =
// CHECK: tile.gather paged %{{.+}}[%{{.+}}, %[[ROW]], %[[ROW]], %
func.func @by_rows(%slots: memref<?xi64>, %pool: !pool) {
  %kv = tile.completed_table %slots {kv_heads = 2} : memref<?xi64> -> !table
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1, 128], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    tile.rows %kv : !table {
    ^bb0(%row: index, %from: index, %to: index):
      %page = tile.gather paged %pool[%kv, %row, %from, %to] : !pool, !table -> tensor<?x128xbf16>
      tile.store paged %page, %pool[%kv, %row, %from, %to] : tensor<?x128xbf16>, !pool, !table
    }
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!array = memref<?xi32>

// One warp scans the lengths of 32 rows at a time.
// CHECK-LABEL: @export
// CHECK: %[[ONE:.+]] = arith.constant 1 : index
// CHECK-NEXT: tile.kernel max_workers %[[ONE]]
// CHECK-COUNT-10: gpu.shuffle up
// CHECK: gpu.shuffle idx
// CHECK: memref.store
// CHECK-NOT: tile.export_table
func.func @export(%array: !array, %out: !array) {
  %kv = tile.csr_table %array, %array, %array : !array, !array, !array -> !table
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    tile.export_table %kv to %out, %out, %out : !table to !array, !array, !array
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>

func.func @unplanned(%kv: !table) {
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    // expected-error @below {{'tile.rows' op expected a table that is made of memrefs; run --tile-plan-memory}}
    tile.rows %kv : !table {
    ^bb0(%row: index, %from: index, %to: index):
    }
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!array = memref<?xi32>

func.func @no_clusters(%array: !array, %n: index) {
  %kv = tile.csr_table %array, %array, %array : !array, !array, !array -> !table
  // expected-error @below {{'tile.kernel' op has 'row_blocks', which sm_80 cannot launch}}
  tile.kernel max_workers %n row_blocks %n attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    tile.rows %kv : !table {
    ^bb0(%row: index, %from: index, %to: index):
    }
  }
  return
}
