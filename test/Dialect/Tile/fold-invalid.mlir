// RUN: vortex-opt %s --split-input-file --verify-diagnostics

!table = !vortex.page_table<page_size = 8>
func.func @f(%kv: !table, %out: memref<?x1x4xf32>) {
  tile.rows %kv : !table {
  ^bb0(%row: index, %from: index, %to: index):
    %s = tile.running %from : tensor<4xf32>
    // expected-error @below {{expected at least one state and an identity for each, but got 1 and 2}}
    tile.fold %s over %kv[%row, %from, %to] identity [0.0, 1.0] into(%out : memref<?x1x4xf32>) : !table, tensor<4xf32>
    merge {
    ^bb0(%x: f32, %y: f32):
      tile.yield %x : f32
    } finish {
    ^bb0(%x: f32, %finished: index):
      tile.yield %x : f32
    }
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
func.func @f(%kv: !table, %out: memref<?x1x4xf32>) {
  tile.rows %kv : !table {
  ^bb0(%row: index, %from: index, %to: index):
    %s = tile.running %from : tensor<1x4xf32>
    // expected-error @below {{expected states of at most two axes, each longer than 1, that begin the last one's shape, but got 'tensor<1x4xf32>'}}
    tile.fold %s over %kv[%row, %from, %to] identity [0.0] into(%out : memref<?x1x4xf32>) : !table, tensor<1x4xf32>
    merge {
    ^bb0(%x: f32, %y: f32):
      tile.yield %x : f32
    } finish {
    ^bb0(%x: f32, %finished: index):
      tile.yield %x : f32
    }
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
func.func @f(%kv: !table, %out: memref<?x1x3xf32>) {
  tile.rows %kv : !table {
  ^bb0(%row: index, %from: index, %to: index):
    %s = tile.running %from : tensor<4xf32>
    // expected-error @below {{expected packed outputs with the elements of a state, but got 'memref<?x1x3xf32>'}}
    tile.fold %s over %kv[%row, %from, %to] identity [0.0] into(%out : memref<?x1x3xf32>) : !table, tensor<4xf32>
    merge {
    ^bb0(%x: f32, %y: f32):
      tile.yield %x : f32
    } finish {
    ^bb0(%x: f32, %finished: index):
      tile.yield %x : f32
    }
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
func.func @f(%kv: !table, %out: memref<?x1x4xf32>) {
  tile.rows %kv : !table {
  ^bb0(%row: index, %from: index, %to: index):
    %s = tile.running %from : tensor<4xf32>
    %t = tile.running %from : tensor<4xf32>
    // expected-error @below {{expected to be its loop's only fold, with at most one 'tile.running' of the same types}}
    tile.fold %s over %kv[%row, %from, %to] identity [0.0] into(%out : memref<?x1x4xf32>) : !table, tensor<4xf32>
    merge {
    ^bb0(%x: f32, %y: f32):
      tile.yield %x : f32
    } finish {
    ^bb0(%x: f32, %finished: index):
      tile.yield %x : f32
    }
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
func.func @f(%kv: !table, %out: memref<?x1x4xf32>) {
  tile.rows %kv : !table {
  ^bb0(%row: index, %from: index, %to: index):
    %s = tile.running %from : tensor<4xf32>
    // expected-error @below {{expected the table, row and range of an enclosing 'tile.rows'}}
    tile.fold %s over %kv[%row, %to, %to] identity [0.0] into(%out : memref<?x1x4xf32>) : !table, tensor<4xf32>
    merge {
    ^bb0(%x: f32, %y: f32):
      tile.yield %x : f32
    } finish {
    ^bb0(%x: f32, %finished: index):
      tile.yield %x : f32
    }
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
func.func @f(%kv: !table, %out: memref<?x1x4xf32>) {
  tile.rows %kv : !table {
  ^bb0(%row: index, %from: index, %to: index):
    %s = tile.running %from : tensor<4xf32>
    // expected-error @below {{expected 'merge' to take ('f32', 'f32') and yield ('f32')}}
    tile.fold %s over %kv[%row, %from, %to] identity [0.0] into(%out : memref<?x1x4xf32>) : !table, tensor<4xf32>
    merge {
    ^bb0(%x: f32):
      tile.yield %x : f32
    } finish {
    ^bb0(%x: f32, %finished: index):
      tile.yield %x : f32
    }
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
func.func @f(%kv: !table, %out: memref<?x1x4xf32>) {
  tile.rows %kv : !table {
  ^bb0(%row: index, %from: index, %to: index):
    %s = tile.running %from : tensor<4xf32>
    // expected-error @+7 {{cannot use a value of the fold's own range}}
    tile.fold %s over %kv[%row, %from, %to] identity [0.0] into(%out : memref<?x1x4xf32>) : !table, tensor<4xf32>
    merge {
    ^bb0(%x: f32, %y: f32):
      tile.yield %x : f32
    } finish {
    ^bb0(%x: f32, %finished: index):
      %n = arith.addi %from, %to : index
      tile.yield %x : f32
    }
  }
  return
}
