// RUN: vortex-opt %s --split-input-file --verify-diagnostics

func.func @wrong_view(%pool: memref<?x2x8xf32>, %i: index) {
  // expected-error @below {{'tile.read' op expected a view that regroups a 2x8 tile, but got [3, 4]}}
  %part = tile.read batched %pool[%i] at [%i, %i] {view = array<i64: 3, 4>} : memref<?x2x8xf32>, index -> vector<2x4xf32>
  return
}

// -----

func.func @view_without_offsets(%pool: memref<?x2x8xf32>, %i: index) {
  // expected-error @below {{'tile.read' op expected an axis and an offset for each of the view's 2 axes, but got 2 and 0}}
  %part = tile.read batched %pool[%i] {view = array<i64: 4, 4>} : memref<?x2x8xf32>, index -> vector<4x4xf32>
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
func.func @shifted_row(%kv: !table, %q: memref<?x1x8xf32>, %i: index) {
  // expected-error @below {{'tile.gather' op expected a shift only of ragged or paged tiles, and within 32 bits, but got 1}}
  %tile = tile.gather batched %q[%kv, %i] {shift = 1 : si64} : memref<?x1x8xf32>, !table -> tensor<8xf32>
  return
}

// -----

!table = !vortex.page_table<page_size = 1>
func.func @lines_without_slots(%kv: !table) {
  // expected-error @below {{'tile.slot_lines' op expected the result of a 'tile.completed_table'}}
  %lines = tile.slot_lines %kv : !table -> !table
  return
}
