// RUN: vortex-opt %s --split-input-file --verify-diagnostics

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table) {
  // expected-error @below {{expected at least one operand}}
  %0 = vortex.map over %kv : !table -> !x {
    vortex.yield
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x, %y: !vortex.vtensor<?x3x1xf32, ragged>) {
  // expected-error @below {{expected tiles that broadcast, but operand #1 has 3x1 and those before it give 4x6}}
  %0 = vortex.map %x, %y over %kv : !x, !vortex.vtensor<?x3x1xf32, ragged>, !table -> !x {
  ^bb0(%a: f32, %b: f32):
    vortex.yield %a : f32
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
!score = !vortex.vtensor<?x1x1xf32, ragged>
func.func @f(%kv: !table, %x: !score) {
  // expected-error @below {{expected a result with 1x1 tiles, but got 4x6}}
  %0 = vortex.map %x over %kv : !score, !table -> !x {
  ^bb0(%a: f32):
    vortex.yield %a : f32
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected a region that takes an f32 for each of 1 operands, but got ('f32', 'f16')}}
  %0 = vortex.map %x over %kv : !x, !table -> !x {
  ^bb0(%a: f32, %b: f16):
    vortex.yield %a : f32
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x, %m: memref<f32>) {
  %0 = vortex.map %x over %kv : !x, !table -> !x {
  ^bb0(%a: f32):
    // expected-error @below {{expected a map to end in a 'vortex.yield' of one f32}}
    vortex.yield
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x, %m: memref<f32>) {
  %0 = vortex.map %x over %kv : !x, !table -> !x {
  ^bb0(%a: f32):
    // expected-error @below {{cannot stand in a map, which holds 'vortex.index', and arith and math ops on scalars}}
    %b = memref.load %m[] : memref<f32>
    vortex.yield %a : f32
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!heads = !vortex.vtensor<?x4x6xf32, batched>
func.func @f(%kv: !table, %x: !heads, %m: memref<f32>) {
  %0 = vortex.map %x over %kv : !heads, !table -> !heads {
  ^bb0(%a: f32):
    // expected-error @below {{has no position, since a map of batched operands runs once for each row}}
    %p = vortex.index position : index
    vortex.yield %a : f32
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected an axis between 0 and 2, but got 3}}
  %0 = vortex.reduce sum %x axis 3 over %kv : !x, !table -> !x
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
!heads = !vortex.vtensor<?x4x6xf32, batched>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected 'group' only with axis 1 or 2, but got axis 0}}
  %0 = vortex.reduce sum %x axis 0 over %kv {group = 2} : !x, !table -> !heads
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected a batched result, but got a ragged one}}
  %0 = vortex.reduce sum %x axis 0 over %kv : !x, !table -> !x
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected a group that divides the axis's size of 6, but got 4}}
  %0 = vortex.reduce max %x axis 2 over %kv {group = 4} : !x, !table -> !x
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected skipped pages only with axis 0, but got axis 1}}
  %0 = vortex.reduce max %x axis 1 over %kv {skip_last = 1} : !x, !table -> !x
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected a result with 2x6 tiles, but got 4x6}}
  %0 = vortex.reduce max %x axis 1 over %kv {group = 2} : !x, !table -> !x
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected skip_first between 0 and 2147483647, but got -1}}
  %0 = vortex.softmax %x over %kv {skip_first = -1} : !x, !table -> !x
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected a finite scale, but got INF}}
  %0 = vortex.softmax %x over %kv {scale = 0x7F800000 : f32} : !x, !table -> !x
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected a distance between -2147483647 and 2147483647, but got 2147483648}}
  %0 = vortex.shift %x by 2147483648 over %kv : !x, !table -> !x
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected a result with 6x4 tiles, but got 4x6}}
  %0 = vortex.transpose %x over %kv : !x, !table -> !x
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected a result with the 24 elements of a 4x6 tile, but got 5x5}}
  %0 = vortex.reshape %x over %kv : !x, !table -> !vortex.vtensor<?x5x5xf32, ragged>
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected an axis between 1 and 2, but got 0}}
  %0 = vortex.repeat %x axis 0 over %kv : !x, !table -> !x
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected a result whose size on axis 2 is a multiple of 6, but got 9}}
  %0 = vortex.repeat %x axis 2 over %kv : !x, !table -> !vortex.vtensor<?x4x9xf32, ragged>
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
!pool = !vortex.vtensor<?x8x6xf32, paged>
func.func @f(%kv: !table, %x: !x, %p: !pool) {
  // expected-error @below {{expected a value with 8x6 tiles, but got 4x6}}
  vortex.store %x, %p over %kv : !x, !pool, !table
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected a paged operand, but got a ragged one}}
  vortex.store %x, %x over %kv : !x, !x, !table
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!pool = !vortex.vtensor<?x8x6xf32, paged>
func.func @f(%kv: !table, %t: tensor<?x2x5xf32>, %p: !pool, %s: tensor<?xi64>) {
  // expected-error @below {{expected tokens of type 'tensor<? x heads x 6>', in bf16, f16, f32 or fp8, but got 'tensor<?x2x5xf32>'}}
  vortex.append %t, %p, %s : tensor<?x2x5xf32>, !pool, tensor<?xi64>
  return
}

// -----

!pool = !vortex.vtensor<?x8x6xf32, paged>
!tokens = !vortex.vtensor<?x1x6xf32, batched>
func.func @f(%t: !tokens, %p: !pool, %s: tensor<?xi64>) {
  // expected-error @below {{expected a vtensor of tokens to be batched, with heads and strides, but got '!vortex.vtensor<?x1x6xf32, batched>'}}
  vortex.append %t, %p, %s : !tokens, !pool, tensor<?xi64>
  return
}

// -----

!pool = !vortex.vtensor<?x8x6xf32, paged>
!tokens = !vortex.vtensor<?x2x6xf32, batched, heads = 2, strides = [?, ?, ?]>
func.func @f(%t: !tokens, %p: !pool, %s: tensor<?xi64>) {
  // expected-error @below {{expected tokens with 1x6 tiles, but got 2x6}}
  vortex.append %t, %p, %s : !tokens, !pool, tensor<?xi64>
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!pool = !vortex.vtensor<?x8x6xf32, paged>
func.func @f(%kv: !table, %t: tensor<?x0x6xf32>, %p: !pool, %s: tensor<?xi64>) {
  // expected-error @below {{expected a number of heads between 1 and 65536, but got 0}}
  vortex.append %t, %p, %s : tensor<?x0x6xf32>, !pool, tensor<?xi64>
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!pool = !vortex.vtensor<?x8x6xf32, paged>
func.func @f(%kv: !table, %t: tensor<?x2x6xf32>, %p: !pool, %s: tensor<?xi16>) {
  // expected-error @below {{expected slots of type 'tensor<?xi32>' or 'tensor<?xi64>', but got 'tensor<?xi16>'}}
  vortex.append %t, %p, %s : tensor<?x2x6xf32>, !pool, tensor<?xi16>
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
func.func @f(%kv: !table, %x: !x) {
  // expected-error @below {{expected one score per page, but got 4x6 tiles}}
  %0 = vortex.topk %x over %kv {k = 1} : !x, !table -> !table
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!score = !vortex.vtensor<?x1x1xf32, ragged>
func.func @f(%kv: !table, %x: !score) {
  // expected-error @below {{expected k between 0 and 2147483647, but got -1}}
  %0 = vortex.topk %x over %kv {k = -1} : !score, !table -> !table
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!score = !vortex.vtensor<?x1x1xf32, ragged>
func.func @f(%kv: !table, %x: !score) {
  // expected-error @below {{expected a ratio between 0 and 1, but got 1.500000e+00}}
  %0 = vortex.topk %x over %kv {k = 1, ratio = 1.5 : f32} : !score, !table -> !table
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!score = !vortex.vtensor<?x1x1xf32, ragged>
func.func @f(%kv: !table, %x: !score) {
  // expected-error @below {{expected selections with the table's page size of 8, but got 4}}
  %0 = vortex.topk %x over %kv {k = 1} : !score, !table -> !vortex.page_table<page_size = 4>
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!score = !vortex.vtensor<?x1x1xf32, ragged>
func.func @f(%kv: !table, %x: !score, %b: tensor<?xi64>) {
  // expected-error @below {{expected budgets of type 'tensor<?xi32>', but got 'tensor<?xi64>'}}
  %0 = vortex.topk %x budgets(%b : tensor<?xi64>) over %kv {k = 1} : !score, !table -> !table
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!x = !vortex.vtensor<?x4x6xf32, ragged>
!heads = !vortex.vtensor<?x4x6xf32, batched>
!pool = !vortex.vtensor<?x8x6xf32, paged>
func.func @f(%kv: !table, %q: !x, %k: !pool) {
  // expected-error @below {{expected a batched q, but got a ragged one}}
  %0 = vortex.attention %q, %k, %k over %kv
      : !x, !pool, !pool, !table
      -> !heads
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!heads = !vortex.vtensor<?x4x6xf32, batched>
func.func @f(%kv: !table, %q: !heads, %k: !vortex.vtensor<?x4x6xf32, paged>) {
  // expected-error @below {{expected tiles with one line for each of a page's 8 tokens, but got 4 lines}}
  %0 = vortex.attention %q, %k, %k over %kv
      : !heads, !vortex.vtensor<?x4x6xf32, paged>, !vortex.vtensor<?x4x6xf32, paged>, !table
      -> !heads
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!heads = !vortex.vtensor<?x4x6xf32, batched>
func.func @f(%kv: !table, %q: !heads, %k: !vortex.vtensor<?x8x5xf32, paged>) {
  // expected-error @below {{expected operands with the same number of columns, but got 6 and 5}}
  %0 = vortex.attention %q, %k, %k over %kv
      : !heads, !vortex.vtensor<?x8x5xf32, paged>, !vortex.vtensor<?x8x5xf32, paged>, !table
      -> !heads
  return
}

// -----

!table = !vortex.page_table<page_size = 8>
!heads = !vortex.vtensor<?x4x6xf32, batched>
!pool = !vortex.vtensor<?x8x6xf32, paged>
func.func @f(%kv: !table, %q: !heads, %k: !pool) {
  // expected-error @below {{expected a result with 4x1 tiles, but got 4x6}}
  %0:2 = vortex.attention %q, %k, %k over %kv
      : !heads, !pool, !pool, !table
      -> !heads, !heads
  return
}
