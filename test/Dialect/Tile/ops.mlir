// RUN: vortex-opt %s | vortex-opt --mlir-print-op-generic | vortex-opt | FileCheck %s --strict-whitespace

!table = !vortex.page_table<page_size = 16>
!queries = !vortex.vtensor<?x4x128xbf16, batched>
!envelope = !vortex.vtensor<?x1x128xbf16, paged>
!scores = !vortex.vtensor<?x1x1xf32, ragged>

// CHECK-LABEL: @quest
// CHECK: tile.alloc ragged %[[KV:.+]] : !vortex.page_table<page_size = 16> -> memref<?x1x1xf32>
// CHECK: tile.rows %[[KV]]
// CHECK: ^bb0(%[[ROW:.+]]: index, %[[FROM:.+]]: index, %[[TO:.+]]: index):
// CHECK: tile.gather batched %{{.+}}[%[[KV]], %[[ROW]]] :
// CHECK: tile.gather paged %{{.+}}[%[[KV]], %[[ROW]], %[[FROM]], %[[TO]]] :
// CHECK: tile.store ragged %{{.+}}, %{{.+}}[%[[KV]], %[[ROW]], %[[FROM]], %[[TO]]] :
// CHECK: tile.to_vtensor
func.func @quest(%kv: !table, %q: !queries, %high: !envelope, %low: !envelope) -> !scores {
  %q_memory = tile.to_memref %q : !queries -> memref<?x4x128xbf16>
  %high_memory = tile.to_memref %high : !envelope -> memref<?x1x128xbf16>
  %low_memory = tile.to_memref %low : !envelope -> memref<?x1x128xbf16>
  %memory = tile.alloc ragged %kv : !table -> memref<?x1x1xf32>
  tile.rows %kv : !table {
  ^bb0(%row: index, %from: index, %to: index):
    %pages = arith.subi %to, %from : index
    %zero = arith.constant 0.0 : f32
    %lowest = arith.constant 0xFF800000 : f32
    %query = tile.gather batched %q_memory[%kv, %row] : memref<?x4x128xbf16>, !table -> tensor<4x128xbf16>
    %hi = tile.gather paged %high_memory[%kv, %row, %from, %to] : memref<?x1x128xbf16>, !table -> tensor<?x128xbf16>
    %lo = tile.gather paged %low_memory[%kv, %row, %from, %to] : memref<?x1x128xbf16>, !table -> tensor<?x128xbf16>
    %no_terms = tensor.empty(%pages) : tensor<?x4x128xf32>
    %terms = linalg.generic {
        indexing_maps = [affine_map<(p, g, d) -> (g, d)>, affine_map<(p, g, d) -> (p, d)>,
                         affine_map<(p, g, d) -> (p, d)>, affine_map<(p, g, d) -> (p, g, d)>],
        iterator_types = ["parallel", "parallel", "parallel"]}
        ins(%query, %hi, %lo : tensor<4x128xbf16>, tensor<?x128xbf16>, tensor<?x128xbf16>)
        outs(%no_terms : tensor<?x4x128xf32>) {
    ^bb0(%a: bf16, %h: bf16, %l: bf16, %unused: f32):
      %a32 = arith.extf %a : bf16 to f32
      %h32 = arith.extf %h : bf16 to f32
      %l32 = arith.extf %l : bf16 to f32
      %up = arith.mulf %a32, %h32 : f32
      %down = arith.mulf %a32, %l32 : f32
      %term = arith.maximumf %up, %down : f32
      linalg.yield %term : f32
    } -> tensor<?x4x128xf32>
    %no_bounds = tensor.empty(%pages) : tensor<?x4xf32>
    %zeros = linalg.fill ins(%zero : f32) outs(%no_bounds : tensor<?x4xf32>) -> tensor<?x4xf32>
    %bounds = linalg.reduce { arith.addf } ins(%terms : tensor<?x4x128xf32>) outs(%zeros : tensor<?x4xf32>) dimensions = [2]
    %no_best = tensor.empty(%pages) : tensor<?xf32>
    %worst = linalg.fill ins(%lowest : f32) outs(%no_best : tensor<?xf32>) -> tensor<?xf32>
    %best = linalg.reduce { arith.maximumf } ins(%bounds : tensor<?x4xf32>) outs(%worst : tensor<?xf32>) dimensions = [1]
    tile.store ragged %best, %memory[%kv, %row, %from, %to] : tensor<?xf32>, memref<?x1x1xf32>, !table
  }
  %scores = tile.to_vtensor %memory : memref<?x1x1xf32> -> !scores
  return %scores : !scores
}

// CHECK-LABEL: @tables
// CHECK: %[[COMPLETED:.+]] = tile.completed_table %{{.+}} {kv_heads = 2 : i64} : tensor<?xi64> ->
// CHECK: tile.row_table %[[COMPLETED]]
// CHECK: %[[TAILS:.+]] = tile.last_pages %[[COMPLETED]]
// CHECK: tile.rows %[[TAILS]] {schedule = #vortex.schedule<warps = 4>}
// CHECK: %[[USED:.+]] = tile.last_page_len %[[TAILS]]
// CHECK: tile.store paged {{.+}} first_line %[[USED]] :
func.func @tables(%loc: tensor<?xi64>, %pool: memref<?x16x8xf32>, %value: tensor<?x16x8xf32>) {
  %completed = tile.completed_table %loc {kv_heads = 2} : tensor<?xi64> -> !table
  %each_row = tile.row_table %completed : !table
  %tails = tile.last_pages %completed : !table
  tile.rows %tails {schedule = #vortex.schedule<warps = 4>} : !table {
  ^bb0(%row: index, %from: index, %to: index):
    %used = tile.last_page_len %tails[%row] : !table
    tile.store paged %value, %pool[%tails, %row, %from, %to] first_line %used
        : tensor<?x16x8xf32>, memref<?x16x8xf32>, !table
  }
  return
}

!pool = memref<?x1x128xbf16>
!ring = memref<2x16x128xbf16, #gpu.address_space<workgroup>>

// CHECK-LABEL: @stages
// CHECK-SAME: #tile.signature<parameters = [<"kv", read, !vortex.page_table<page_size = 16>>] tables = [<parameter = 0, page_size = 16>]>
// CHECK: tile.kernel max_workers %{{.+}} attributes {target = "sm_80"}
// CHECK: %[[RING:.+]] = tile.ring {swizzle = 64 : i64}
// CHECK: %[[IDS:.+]] = tile.page_ids
// CHECK: tile.copy_async paged %{{.+}}[%[[IDS]]] live %{{.+}} to %[[RING]]
// CHECK: tile.sync
// CHECK: %[[STAGED:.+]] = tile.read_stage %[[RING]]
// CHECK: tile.prefetch paged {{.+}} as vector<16x128xbf16>
// CHECK: tile.read batched %{{.+}}[%{{.+}}] at [%{{.+}}] :
// CHECK: tile.write paged %[[STAGED]]
// CHECK: tile.report falling_indptr(%{{.+}}) if
func.func @stages(%array: memref<?xi32>, %pool: !pool, %i: index, %bad: i1) attributes {
    tile.signature = #tile.signature<parameters = [<"kv", read, !table>] tables = [<parameter = 0, page_size = 16>]>} {
  %kv = tile.csr_table %array, %array, %array : memref<?xi32>, memref<?xi32>, memref<?xi32> -> !table
  tile.kernel max_workers %i attributes {target = "sm_80"} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.ring {swizzle = 64} : !ring
    %ids = tile.page_ids %kv[%i, %i, %i] : !table -> vector<16xi32>
    tile.copy_async paged %pool[%ids] live %i to %ring[%i] : !pool, vector<16xi32> to !ring
    tile.sync
    %staged = tile.read_stage %ring[%i] : !ring -> vector<16x128xbf16>
    tile.prefetch paged %pool[%ids] live %i as vector<16x128xbf16> : !pool, vector<16xi32>
    %part = tile.read batched %pool[%i] at [%i] : !pool, index -> vector<32xbf16>
    tile.write paged %staged, %pool[%ids] live %i : vector<16x128xbf16>, !pool, vector<16xi32>
    tile.report falling_indptr(%i) if %bad
  }
  return
}
