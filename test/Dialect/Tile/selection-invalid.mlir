// RUN: vortex-opt %s --tile-expand-selections=target=sm_80 --split-input-file --verify-diagnostics

!table = !vortex.page_table<page_size = 16>
func.func @ratio(%kv: !table, %scores: memref<?x1x1xf32>) {
  %kept = tile.alloc_table %kv {per_row = 1, share = 0} : !table
  // expected-error @below {{'tile.topk' op expected a ratio between 0 and 1, but got 2.000000e+00 : f32}}
  tile.topk %scores over %kv into %kept {k = 1, ratio = 2.0 : f32} : memref<?x1x1xf32>, !table
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @into_an_argument(%kv: !table, %other: !table, %scores: memref<?x1x1xf32>) {
  // expected-error @below {{'tile.topk' op expected to fill a 'tile.alloc_table' of the table that it selects from}}
  tile.topk %scores over %kv into %other {k = 1} : memref<?x1x1xf32>, !table
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @layout(%kv: !table) {
  %scores = tile.alloc batched %kv : !table -> memref<?x1x1xf32>
  %kept = tile.alloc_table %kv {per_row = 1, share = 0} : !table
  // expected-error @below {{'tile.topk' op expected scores to be ragged over its table}}
  tile.topk %scores over %kv into %kept {k = 1} : memref<?x1x1xf32>, !table
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @side(%kv: !table, %marks: memref<?x1x1xf32>, %counts: memref<?x1x1xi32>) {
  // expected-error @below {{'tile.mark_union' op expected positions for each table of a side, or one table without, but got 2 tables and 0 positions}}
  tile.mark_union (%kv, %kv : !table, !table), (%kv : !table) over %kv into %marks, %counts
      : !table, memref<?x1x1xf32>, memref<?x1x1xi32>
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @unplanned(%kv: !table, %scores: memref<?x1x1xf32>) {
  %kept = tile.alloc_table %kv {per_row = 1, share = 0} : !table
  // expected-error @below {{'tile.topk' op expected a table that is made of memrefs; run --tile-plan-memory}}
  tile.topk %scores over %kv into %kept {k = 1} : memref<?x1x1xf32>, !table
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @processors(%array: memref<?xi32>, %scores: memref<?x1x1xf32>) {
  %kv = tile.csr_table %array, %array, %array : memref<?xi32>, memref<?xi32>, memref<?xi32> -> !table
  // expected-error @below {{'tile.topk' op expected a last argument marked 'tile.processors'; run --tile-plan-memory}}
  tile.topk %scores over %kv into %kv {k = 1} : memref<?x1x1xf32>, !table
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @stages(%array: memref<?xi32>, %scores: memref<?x1x1xf32>) {
  %kv = tile.csr_table %array, %array, %array : memref<?xi32>, memref<?xi32>, memref<?xi32> -> !table
  // expected-error @below {{expected the schedule of a selection to give only warps and blocks, but got #vortex.schedule<stages = 2>}}
  tile.topk %scores over %kv into %kv {k = 1, schedule = #vortex.schedule<stages = 2>} : memref<?x1x1xf32>, !table
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @warps(%array: memref<?xi32>, %scores: memref<?x1x1xf32>) {
  %kv = tile.csr_table %array, %array, %array : memref<?xi32>, memref<?xi32>, memref<?xi32> -> !table
  // expected-error @below {{expected the warps of a selection to be a power of two up to 32, but got 6}}
  tile.topk %scores over %kv into %kv {k = 1, schedule = #vortex.schedule<warps = 6>} : memref<?x1x1xf32>, !table
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @tail(%kv: !table, %scores: memref<?x1x1xf32>, %n: index) {
  %kept = tile.alloc_table %kv {per_row = 1, share = 0} : !table
  // expected-error @below {{'tile.topk' op expected a tail only in a kernel}}
  tile.topk %scores over %kv into %kept tail_rows %n {k = 1} : memref<?x1x1xf32>, !table
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @in_a_kernel(%kv: !table, %scores: memref<?x1x1xf32>) {
  tile.kernel {
  ^bb0(%worker: index, %workers: index):
    // expected-error @below {{'tile.topk' op in a kernel, expected 'row_blocks', a 'tile.block_table' to fill, and no positions}}
    tile.topk %scores over %kv into %kv {k = 1} : memref<?x1x1xf32>, !table
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!array = memref<?xi32>
func.func @three_warps(%array: !array, %scores: memref<?x1x1xf32>, %n: index) {
  %kv = tile.csr_table %array, %array, %array : !array, !array, !array -> !table
  tile.kernel max_workers %n row_blocks %n attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 3, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %kept = tile.block_table %kv, %array, %array : !table, !array, !array
    // expected-error @below {{'tile.topk' op expected a kernel whose warps are a power of two, but got 3}}
    tile.topk %scores over %kv into %kept {k = 1} : memref<?x1x1xf32>, !table
  }
  return
}
