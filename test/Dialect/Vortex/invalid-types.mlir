// RUN: vortex-opt %s --split-input-file --verify-diagnostics

// page_table C1.
// expected-error @below {{expected a page size between 1 and 1048576, but got 0}}
!type = !vortex.page_table<page_size = 0>

// -----

// page_table C1.
// expected-error @below {{expected a page size between 1 and 1048576, but got 1048577}}
!type = !vortex.page_table<page_size = 1048577>

// -----

// expected-error @below {{expected a shape '?xRxC' with static R and C, but got '8x4x4'}}
!type = !vortex.vtensor<8x4x4xf32, paged>

// -----

// expected-error @below {{expected a shape '?xRxC' with static R and C, but got '?x?x4'}}
!type = !vortex.vtensor<?x?x4xf32, paged>

// -----

// expected-error @below {{expected a shape '?xRxC' with static R and C, but got '?x4'}}
!type = !vortex.vtensor<?x4xf32, paged>

// -----

// expected-error @below {{expected a format (batched, ragged or paged), but got 'dense'}}
!type = !vortex.vtensor<?x4x4xf32, dense>

// -----

// vtensor C1.
// expected-error @below {{expected tiles of between 1 and 16777216 elements, but got 4x0}}
!type = !vortex.vtensor<?x4x0xf32, paged>

// -----

// vtensor C1.
// expected-error @below {{expected tiles of between 1 and 16777216 elements, but got 4097x4096}}
!type = !vortex.vtensor<?x4097x4096xf32, paged>

// -----

// vtensor C1.
// expected-error @below {{expected tiles of between 1 and 16777216 elements, but got 4294967296x4294967296}}
!type = !vortex.vtensor<?x4294967296x4294967296xf32, paged>

// -----

// vtensor C2.
// expected-error @below {{expected elements of bf16, f16, f32, f8E4M3FN or f8E5M2, but got 'f64'}}
!type = !vortex.vtensor<?x4x4xf64, paged>

// -----

// vtensor C2.
// expected-error @below {{expected elements of bf16, f16, f32, f8E4M3FN or f8E5M2, but got 'i8'}}
!type = !vortex.vtensor<?x4x4xi8, paged>

// -----

// vtensor C3.
// expected-error @below {{expected heads and strides only on a paged or batched type, but got a ragged one}}
!type = !vortex.vtensor<?x4x4xf32, ragged, heads = 1, strides = [16, 16, 4]>

// -----

// vtensor C5.
// expected-error @below {{expected the strides of a batched type to be '?', but got 16}}
!type = !vortex.vtensor<?x4x4xf32, batched, heads = 1, strides = [?, 16, 4]>

// -----

// vtensor C5.
// expected-error @below {{expected strides between 1 and 1099511627776, but got ?}}
!type = !vortex.vtensor<?x4x4xf32, paged, heads = 1, strides = [?, 16, 4]>

// -----

// vtensor C4.
// expected-error @below {{expected between 1 and 65536 heads, but got 0}}
!type = !vortex.vtensor<?x16x128xbf16, paged, heads = 0, strides = [16384, 128, 1024]>

// -----

// vtensor C4.
// expected-error @below {{expected between 1 and 65536 heads, but got 65537}}
!type = !vortex.vtensor<?x16x128xbf16, paged, heads = 65537, strides = [16384, 128, 1024]>

// -----

// vtensor C5.
// expected-error @below {{expected 3 strides (page, head and line), but got 4}}
!type = !vortex.vtensor<?x16x128xbf16, paged, heads = 8, strides = [16384, 128, 1024, 2]>

// -----

// vtensor C5.
// expected-error @below {{expected strides between 1 and 1099511627776, but got -16384}}
!type = !vortex.vtensor<?x16x128xbf16, paged, heads = 8, strides = [-16384, 128, 1024]>

// -----

// vtensor C5.
// expected-error @below {{expected strides between 1 and 1099511627776, but got 9223372036854775807}}
!type = !vortex.vtensor<?x16x128xbf16, paged, heads = 8, strides = [9223372036854775807, 128, 1024]>

// -----

// vtensor C6.
// expected-error @below {{expected a line stride of at least 128 so that elements do not overlap, but got 64}}
!type = !vortex.vtensor<?x16x128xbf16, paged, heads = 8, strides = [16384, 2048, 64]>

// -----

// vtensor C6.
// expected-error @below {{expected a head stride of at least 2048 so that elements do not overlap, but got 1024}}
!type = !vortex.vtensor<?x16x128xbf16, paged, heads = 8, strides = [16384, 1024, 128]>

// -----

// vtensor C6.
// expected-error @below {{expected a page stride of at least 16384 so that elements do not overlap, but got 16383}}
!type = !vortex.vtensor<?x16x128xbf16, paged, heads = 8, strides = [16383, 128, 1024]>

// -----

// vtensor C7.
// expected-error @below {{expected two pages to span at most 281474976710656 elements, but got 1124800395214850}}
!type = !vortex.vtensor<?x1024x1xbf16, paged, heads = 1, strides = [1, 1, 1099511627776]>
