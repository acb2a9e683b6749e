// RUN: vortex-opt %s --split-input-file --verify-diagnostics

// gemv C1.
!table = !vortex.page_table<page_size = 16>
!x = !vortex.vtensor<?x4x128xbf16, batched>
!y = !vortex.vtensor<?x1x128xbf16, paged>
func.func @f(%kv: !table, %x: !x, %y: !y) {
  // expected-error @below {{'vortex.gemv' op expected operands with one line, but got 4x128 and 1x128 tiles; 'vortex.gemm' takes more lines}}
  %0 = vortex.gemv %x, %y over %kv : !x, !y, !table -> !vortex.vtensor<?x1x1xf32, ragged>
  return
}

// -----

// gemv C2.
!table = !vortex.page_table<page_size = 16>
!x = !vortex.vtensor<?x1x64xbf16, batched>
!y = !vortex.vtensor<?x1x128xbf16, paged>
func.func @f(%kv: !table, %x: !x, %y: !y) {
  // expected-error @below {{'vortex.gemv' op expected operands with the same number of columns, but got 64 and 128}}
  %0 = vortex.gemv %x, %y over %kv : !x, !y, !table -> !vortex.vtensor<?x1x1xf32, ragged>
  return
}

// -----

// gemv C3.
!table = !vortex.page_table<page_size = 16>
!x = !vortex.vtensor<?x1x128xbf16, batched>
!y = !vortex.vtensor<?x1x128xbf16, paged>
func.func @f(%kv: !table, %x: !x, %y: !y) {
  // expected-error @below {{'vortex.gemv' op expected a result with 1x1 tiles, but got 1x128}}
  %0 = vortex.gemv %x, %y over %kv : !x, !y, !table -> !vortex.vtensor<?x1x128xf32, ragged>
  return
}

// -----

// gemm C1.
!table = !vortex.page_table<page_size = 16>
!x = !vortex.vtensor<?x4x64xbf16, batched>
!y = !vortex.vtensor<?x16x128xbf16, paged>
func.func @f(%kv: !table, %x: !x, %y: !y) {
  // expected-error @below {{'vortex.gemm' op expected operands with the same number of columns, but got 64 and 128}}
  %0 = vortex.gemm %x, %y over %kv : !x, !y, !table -> !vortex.vtensor<?x16x4xf32, ragged>
  return
}

// -----

// gemm C2.
!table = !vortex.page_table<page_size = 16>
!x = !vortex.vtensor<?x4x128xbf16, batched>
!y = !vortex.vtensor<?x16x128xbf16, paged>
func.func @f(%kv: !table, %x: !x, %y: !y) {
  // expected-error @below {{'vortex.gemm' op expected a result with 16x4 tiles, but got 4x16}}
  %0 = vortex.gemm %x, %y over %kv : !x, !y, !table -> !vortex.vtensor<?x4x16xf32, ragged>
  return
}

// -----

// R2.
!table = !vortex.page_table<page_size = 16>
!x = !vortex.vtensor<?x1x8xf32, batched>
!y = !vortex.vtensor<?x1x8xf32, batched>
func.func @f(%kv: !table, %x: !x, %y: !y) {
  // expected-error @below {{'vortex.gemv' op expected a batched result, since every operand is batched, but got a ragged one}}
  %0 = vortex.gemv %x, %y over %kv : !x, !y, !table -> !vortex.vtensor<?x1x1xf32, ragged>
  return
}

// -----

// R2.
!table = !vortex.page_table<page_size = 16>
!x = !vortex.vtensor<?x1x8xf32, batched>
!y = !vortex.vtensor<?x1x8xf32, ragged>
func.func @f(%kv: !table, %x: !x, %y: !y) {
  // expected-error @below {{'vortex.gemm' op expected a ragged result, since not every operand is batched, but got a batched one}}
  %0 = vortex.gemm %x, %y over %kv : !x, !y, !table -> !vortex.vtensor<?x1x1xf32, batched>
  return
}

// -----

// R2.
!table = !vortex.page_table<page_size = 16>
!x = !vortex.vtensor<?x1x8xf32, paged>
!y = !vortex.vtensor<?x1x8xf32, paged>
func.func @f(%kv: !table, %x: !x, %y: !y) {
  // expected-error @below {{'vortex.gemm' op expected a ragged result, since not every operand is batched, but got a paged one}}
  %0 = vortex.gemm %x, %y over %kv : !x, !y, !table -> !vortex.vtensor<?x1x1xf32, paged>
  return
}

// -----

// R7.
!table = !vortex.page_table<page_size = 16>
!pool = !vortex.vtensor<?x1x1xf32, paged>
!value = !vortex.vtensor<?x1x1xf32, ragged>
func.func @f(%a: !table, %b: !table, %pool: !pool) {
  // expected-note @below {{it is made over the other table here}}
  %0 = vortex.gemv %pool, %pool over %a : !pool, !pool, !table -> !value
  // expected-error @below {{'vortex.gemm' op expected ragged operand #1 to be laid out by the table that the op works over, but it belongs to another}}
  %1 = vortex.gemm %pool, %0 over %b : !pool, !value, !table -> !value
  return
}

// -----

// R7, for an argument.
!table = !vortex.page_table<page_size = 16>
!pool = !vortex.vtensor<?x1x1xf32, paged>
!value = !vortex.vtensor<?x1x1xf32, ragged>
func.func @f(%a: !table, %b: !table, %pool: !pool, %value: !value) {
  // expected-note @below {{it is first used over the other table here}}
  %0 = vortex.gemv %pool, %value over %b : !pool, !value, !table -> !value
  // expected-error @below {{'vortex.gemv' op expected ragged operand #0 to be laid out by the table that the op works over, but it belongs to another}}
  %1 = vortex.gemv %value, %pool over %a : !value, !pool, !table -> !value
  return
}

// -----

// R7, for an argument whose first use is in a region.
!table = !vortex.page_table<page_size = 16>
!pool = !vortex.vtensor<?x1x1xf32, paged>
!value = !vortex.vtensor<?x1x1xf32, ragged>
func.func @f(%a: !table, %b: !table, %value: !value, %flag: i1) {
  scf.if %flag {
    // expected-note @below {{it is first used over the other table here}}
    %0 = vortex.gemv %value, %value over %b : !value, !value, !table -> !value
  }
  // expected-error @below {{'vortex.gemv' op expected ragged operand #0 to be laid out by the table that the op works over, but it belongs to another}}
  %1 = vortex.gemv %value, %value over %a : !value, !value, !table -> !value
  return
}

// -----

// fill C1.
!table = !vortex.page_table<page_size = 16>
!pool = !vortex.vtensor<?x4x4xf32, ragged>
func.func @f(%kv: !table, %pool: !pool) {
  // expected-error @below {{'vortex.fill' op expected a paged operand, but got a ragged one}}
  vortex.fill %pool with 0.0 over %kv : !pool, !table
  return
}

// -----

// fill_tail C1.
!table = !vortex.page_table<page_size = 16>
!pool = !vortex.vtensor<?x16x4xf32, batched>
func.func @f(%kv: !table, %pool: !pool) {
  // expected-error @below {{'vortex.fill_tail' op expected a paged operand, but got a batched one}}
  vortex.fill_tail %pool with 0.0 over %kv : !pool, !table
  return
}

// -----

// fill_tail C2.
!table = !vortex.page_table<page_size = 16>
!pool = !vortex.vtensor<?x8x4xf32, paged>
func.func @f(%kv: !table, %pool: !pool) {
  // expected-error @below {{'vortex.fill_tail' op expected tiles with one line for each of a page's 16 tokens, but got 8 lines}}
  vortex.fill_tail %pool with 0.0 over %kv : !pool, !table
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!pool = !vortex.vtensor<?x4x4xf32, paged>
func.func @f(%kv: !table, %pool: !pool) {
  // expected-error @below {{custom op 'vortex.fill' expected a number; write an infinity or a NaN as its bits, such as 0xFF800000}}
  vortex.fill %pool with -inf over %kv : !pool, !table
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!pool = !vortex.vtensor<?x4x4xf32, paged>
func.func @f(%kv: !table, %pool: !pool) {
  // expected-error @below {{custom op 'vortex.fill' expected a number in the range of f32; write an infinity as its bits, such as 0xFF800000}}
  vortex.fill %pool with 1.0e39 over %kv : !pool, !table
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!pool = !vortex.vtensor<?x4x4xf32, paged>
func.func @f(%kv: !table, %pool: !pool) {
  // expected-error @below {{custom op 'vortex.fill' expected a number in the range of f32; write an infinity as its bits, such as 0xFF800000}}
  vortex.fill %pool with 1000000000000000000000000000000000000000 over %kv : !pool, !table
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!pool = !vortex.vtensor<?x4x4xf32, paged>
func.func @f(%kv: !table, %pool: !pool) {
  // expected-error @below {{hexadecimal float constant out of range for type}}
  vortex.fill %pool with 0x7FF0000000000000 over %kv : !pool, !table
  return
}

// -----

// completed_pages C1.
func.func @f(%slots: tensor<?xi16>) {
  // expected-error @below {{'vortex.completed_pages' op expected slots of type 'tensor<?xi32>' or 'tensor<?xi64>', but got 'tensor<?xi16>'}}
  %0 = vortex.completed_pages %slots {kv_heads = 1} : tensor<?xi16> -> !vortex.page_table<page_size = 16>
  return
}

// -----

// completed_pages C1.
func.func @f(%slots: tensor<?x2xi64>) {
  // expected-error @below {{'vortex.completed_pages' op expected slots of type 'tensor<?xi32>' or 'tensor<?xi64>', but got 'tensor<?x2xi64>'}}
  %0 = vortex.completed_pages %slots {kv_heads = 1} : tensor<?x2xi64> -> !vortex.page_table<page_size = 16>
  return
}

// -----

// completed_pages C1.
func.func @f(%slots: tensor<4xi64>) {
  // expected-error @below {{'vortex.completed_pages' op expected slots of type 'tensor<?xi32>' or 'tensor<?xi64>', but got 'tensor<4xi64>'}}
  %0 = vortex.completed_pages %slots {kv_heads = 1} : tensor<4xi64> -> !vortex.page_table<page_size = 16>
  return
}

// -----

// completed_pages C2.
func.func @f(%slots: tensor<?xi64>) {
  // expected-error @below {{'vortex.completed_pages' op expected kv_heads between 1 and 65536, but got 0}}
  %0 = vortex.completed_pages %slots {kv_heads = 0} : tensor<?xi64> -> !vortex.page_table<page_size = 16>
  return
}

// -----

// completed_pages C2.
func.func @f(%slots: tensor<?xi64>) {
  // expected-error @below {{'vortex.completed_pages' op expected kv_heads between 1 and 65536, but got 65537}}
  %0 = vortex.completed_pages %slots {kv_heads = 65537} : tensor<?xi64> -> !vortex.page_table<page_size = 16>
  return
}
