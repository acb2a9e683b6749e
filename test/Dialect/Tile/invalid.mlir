// RUN: vortex-opt %s --split-input-file --verify-diagnostics

func.func @wrong_memory(%q: !vortex.vtensor<?x1x8xf32, batched>) {
  // expected-error @below {{'tile.to_memref' op expected the memory of '!vortex.vtensor<?x1x8xf32, batched>' to be 'memref<?x1x8xf32>', but got 'memref<?x2x8xf32>'}}
  %memory = tile.to_memref %q : !vortex.vtensor<?x1x8xf32, batched> -> memref<?x2x8xf32>
  return
}

// -----

func.func @foreign_memory(%memory: memref<?x1x8xf32>) {
  // expected-error @below {{'tile.to_vtensor' op expected the result of a 'tile.alloc'}}
  %value = tile.to_vtensor %memory : memref<?x1x8xf32> -> !vortex.vtensor<?x1x8xf32, ragged>
  return
}

// -----

// expected-error @below {{expected "x" to be a page table, a vtensor, a scalar, a 1-D tensor of i32 or i64 slots, or dense with a shape, but got 'tensor<f32>'}}
func.func private @parameter() attributes {parameter = #tile.parameter<"x", read, tensor<f32>>}

// -----

// expected-error @below {{expected the scalar "x" to have no shape, or to be an integer with one symbol, but got affine_map<()[s0] -> (s0)>}}
#x = #tile.parameter<"x", read, f32, affine_map<()[s0] -> (s0)>>

// -----

// expected-error @below {{expected each term of an extent to be between 0 and 2147483647, but got -1}}
#x = #tile.extent<fixed = -1>

// -----

// expected-error @below {{expected contents that list each element of 'memref<2xi8>', but got a 'tensor<3xi8>'}}
#x = #tile.scratch<memref<2xi8>, affine_map<() -> (2)>, dense<[1, 2, 3]> : tensor<3xi8>>

// -----

!table = !vortex.page_table<page_size = 16>
func.func @other_format(%kv: !table) {
  %memory = tile.alloc batched %kv : !table -> memref<?x1x8xf32>
  // expected-error @below {{'tile.to_vtensor' op expected a batched result, like its memory, but got '!vortex.vtensor<?x1x8xf32, ragged>'}}
  %value = tile.to_vtensor %memory : memref<?x1x8xf32> -> !vortex.vtensor<?x1x8xf32, ragged>
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @alloc_pool(%kv: !table) {
  // expected-error @below {{'tile.alloc' op cannot allocate a pool, which is the caller's}}
  %memory = tile.alloc paged %kv : !table -> memref<?x1x8xf32>
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @alloc_heads(%kv: !table) {
  // expected-error @below {{'tile.alloc' op expected a packed buffer, but got 'memref<?x2x1x8xf32>'}}
  %memory = tile.alloc ragged %kv : !table -> memref<?x2x1x8xf32>
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @integer_buffer(%kv: !table) {
  // expected-error @below {{'tile.alloc' op result #0 must be buffer of tiles, but got 'memref<?x1x8xi8>'}}
  %memory = tile.alloc ragged %kv : !table -> memref<?x1x8xi8>
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @rows_arguments(%kv: !table) {
  // expected-error @below {{'tile.rows' op expected index arguments (row, from, to), but got ('index')}}
  tile.rows %kv : !table {
  ^bb0(%row: index):
  }
  return
}

// -----

func.func @kernel_arguments() {
  // expected-error @below {{'tile.kernel' op expected index arguments (worker, workers), but got ('i32', 'index')}}
  tile.kernel {
  ^bb0(%worker: i32, %workers: index):
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @other_range(%kv: !table, %pool: memref<?x2x8xf32>, %i: index) {
  tile.rows %kv : !table {
  ^bb0(%row: index, %from: index, %to: index):
    // expected-error @below {{'tile.gather' op expected the table, row and range of the enclosing 'tile.rows', and no offsets}}
    %page = tile.gather paged %pool[%kv, %row, %i, %to] : memref<?x2x8xf32>, !table -> tensor<?x2x8xf32>
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @other_row(%kv: !table, %pool: memref<?x2x8xf32>, %i: index, %value: tensor<?x2x8xf32>) {
  tile.rows %kv : !table {
  ^bb0(%row: index, %from: index, %to: index):
    // expected-error @below {{'tile.store' op expected the table, row and range of the enclosing 'tile.rows', and no offsets}}
    tile.store paged %value, %pool[%kv, %i, %from, %to] : tensor<?x2x8xf32>, memref<?x2x8xf32>, !table
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @gather_after_store(%kv: !table, %pool: memref<?x2x8xf32>, %i: index, %value: tensor<?x2x8xf32>) {
  tile.rows %kv : !table {
  ^bb0(%row: index, %from: index, %to: index):
    // expected-note @below {{store is here}}
    tile.store paged %value, %pool[%kv, %row, %from, %to] : tensor<?x2x8xf32>, memref<?x2x8xf32>, !table
    // expected-error @below {{'tile.gather' op must come before every store}}
    %page = tile.gather paged %pool[%kv, %row, %from, %to] : memref<?x2x8xf32>, !table -> tensor<?x2x8xf32>
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @no_range(%kv: !table, %pool: memref<?x2x8xf32>, %i: index) {
  // expected-error @below {{'tile.gather' op expected a range of positions for a paged buffer}}
  %page = tile.gather paged %pool[%kv, %i] : memref<?x2x8xf32>, !table -> tensor<?x2x8xf32>
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @batched_range(%kv: !table, %pool: memref<?x2x8xf32>, %i: index) {
  // expected-error @below {{'tile.gather' op expected no range of positions for a batched buffer}}
  %page = tile.gather batched %pool[%kv, %i, %i, %i] : memref<?x2x8xf32>, !table -> tensor<?x2x8xf32>
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @batched_store(%kv: !table, %pool: memref<?x2x8xf32>, %i: index, %value: tensor<?x2x8xf32>) {
  // expected-error @below {{'tile.store' op cannot be batched; store over a 'tile.row_table' to write one tile for each row}}
  tile.store batched %value, %pool[%kv, %i, %i, %i] : tensor<?x2x8xf32>, memref<?x2x8xf32>, !table
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @element_type(%kv: !table, %pool: memref<?x2x8xf32>, %i: index) {
  // expected-error @below {{'tile.gather' op expected elements of type 'f32', but got 'f16'}}
  %page = tile.gather paged %pool[%kv, %i, %i, %i] : memref<?x2x8xf32>, !table -> tensor<?x2x8xf16>
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @dropped_axis(%kv: !table, %pool: memref<?x2x8xf32>, %i: index) {
  // expected-error @below {{'tile.gather' op expected an axis of pages and the axes of a 2x8 tile, but got 'tensor<?x2xf32>'}}
  %page = tile.gather paged %pool[%kv, %i, %i, %i] : memref<?x2x8xf32>, !table -> tensor<?x2xf32>
  return
}

// -----

func.func @part_without_offsets(%pool: memref<?x2x8xf32>, %i: index, %ids: vector<4xi32>) {
  // expected-error @below {{'tile.read' op expected the axes of a 2x8 tile, but got 'vector<2x4xf32>'}}
  %part = tile.read batched %pool[%i] : memref<?x2x8xf32>, index -> vector<2x4xf32>
  return
}

// -----

func.func @offsets(%pool: memref<?x2x8xf32>, %i: index, %ids: vector<4xi32>) {
  // expected-error @below {{'tile.read' op expected 2 offsets, but got 1}}
  %part = tile.read batched %pool[%i] at [%i] : memref<?x2x8xf32>, index -> vector<2x4xf32>
  return
}

// -----

func.func @no_live(%pool: memref<?x2x8xf32>, %i: index, %ids: vector<4xi32>) {
  // expected-error @below {{'tile.read' op expected 'live' with a vector of tile numbers, and only then}}
  %pages = tile.read paged %pool[%ids] : memref<?x2x8xf32>, vector<4xi32> -> vector<4x2x8xf32>
  return
}

// -----

func.func @too_few_numbers(%pool: memref<?x2x8xf32>, %i: index, %ids: vector<4xi32>) {
  // expected-error @below {{'tile.prefetch' op expected 8 tile numbers, but got 4}}
  tile.prefetch paged %pool[%ids] live %i as vector<8x2x8xf32> : memref<?x2x8xf32>, vector<4xi32>
  return
}

// -----

func.func @global_ring() {
  tile.kernel {
  ^bb0(%worker: index, %workers: index):
    // expected-error @below {{'tile.ring' op expected workgroup memory, but got 'memref<2x8xf32>'}}
    %ring = tile.ring : memref<2x8xf32>
  }
  return
}

// -----

func.func @ring_of_nibbles() {
  tile.kernel {
  ^bb0(%worker: index, %workers: index):
    // expected-error @below {{'tile.ring' op result #0 must be ring of static slots, but got 'memref<2x8xf4E2M1FN, #gpu.address_space<workgroup>>'}}
    %ring = tile.ring : memref<2x8xf4E2M1FN, #gpu.address_space<workgroup>>
  }
  return
}

// -----

func.func @swizzle() {
  tile.kernel {
  ^bb0(%worker: index, %workers: index):
    // expected-error @below {{'tile.ring' op expected a swizzle of 16, 32 or 64 over lines of a multiple of 128 bytes, but got 16 over 32}}
    %ring = tile.ring {swizzle = 16} : memref<2x8xf32, #gpu.address_space<workgroup>>
  }
  return
}

// -----

func.func @stage_type(%ring: memref<2x8xf32>, %i: index) {
  // expected-error @below {{'tile.read_stage' op expected a result of type 'vector<8xf32>', but got 'vector<4xf32>'}}
  %slot = tile.read_stage %ring[%i] : memref<2x8xf32> -> vector<4xf32>
  return
}

// -----

func.func @rows_of_blocks(%n: index) {
  // expected-error @below {{'tile.kernel' op expected 'max_workers' beside 'row_blocks'}}
  tile.kernel row_blocks %n {
  ^bb0(%worker: index, %workers: index):
  }
  return
}

// -----

func.func @never_continued(%n: index) {
  // expected-error @below {{'tile.kernel' op is continued, so expected a kernel after it with the same 'max_workers' and 'row_blocks'}}
  tile.kernel max_workers %n row_blocks %n continued {
  ^bb0(%worker: index, %workers: index):
  }
  return
}
