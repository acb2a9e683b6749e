// RUN: vortex-opt %s --split-input-file --verify-diagnostics

func.func @f(%ring: memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>, %buffer: memref<?x64xf16>, %i: index) {
  // expected-error @below {{expected a buffer of 'bf16', but got 'memref<?x64xf16>'}}
  tile.fill_stage %ring[%i] from %buffer at [%i, %i]
      : memref<2x1x64x64xbf16, #gpu.address_space<workgroup>> from memref<?x64xf16>
  return
}

// -----

func.func @f(%ring: memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>, %buffer: memref<?x63xbf16>, %i: index) {
  // expected-error @below {{expected a packed buffer whose lines are a static multiple of 16 bytes, but got 'memref<?x63xbf16>'}}
  tile.fill_stage %ring[%i] from %buffer at [%i, %i]
      : memref<2x1x64x64xbf16, #gpu.address_space<workgroup>> from memref<?x63xbf16>
  return
}

// -----

func.func @f(%ring: memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>, %buffer: memref<?x64xbf16>, %i: index) {
  // expected-error @below {{expected 2 offsets, but got 1}}
  tile.fill_stage %ring[%i] from %buffer at [%i]
      : memref<2x1x64x64xbf16, #gpu.address_space<workgroup>> from memref<?x64xbf16>
  return
}

// -----

func.func @f(%a: memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>, %b: memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>,
             %c: vector<8x16xf32>, %i: index) {
  // expected-error @below {{expected one matrix whose sides are multiples of 16, but got 'vector<8x16xf32>'}}
  %d = tile.stage_matmul %a, %b[%i] at [%i, %i] into %c
      : memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>, memref<2x1x64x64xbf16, #gpu.address_space<workgroup>> into vector<8x16xf32>
  return
}

// -----

func.func @f(%a: memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>, %b: memref<2x1x64x64xf16, #gpu.address_space<workgroup>>,
             %c: vector<16x16xf32>, %i: index) {
  // expected-error @below {{expected two rings of bf16 or of f16, but got 'bf16' and 'f16'}}
  %d = tile.stage_matmul %a, %b[%i] at [%i, %i] into %c
      : memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>, memref<2x1x64x64xf16, #gpu.address_space<workgroup>> into vector<16x16xf32>
  return
}

// -----

func.func @f(%a: memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>, %b: memref<2x1x32x64xbf16, #gpu.address_space<workgroup>>,
             %c: vector<16x16xf32>, %i: index) {
  // expected-error @below {{expected slots that agree on K, but got 64 and 32}}
  %d = tile.stage_matmul %a, %b[%i] at [%i, %i] into %c
      : memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>, memref<2x1x32x64xbf16, #gpu.address_space<workgroup>> into vector<16x16xf32>
  return
}

// -----

func.func @f(%a: memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>, %b: memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>,
             %c: vector<16x128xf32>, %i: index) {
  // expected-error @below {{expected an accumulator within 64x64, but got 'vector<16x128xf32>'}}
  %d = tile.stage_matmul %a, %b[%i] at [%i, %i] into %c
      : memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>, memref<2x1x64x64xbf16, #gpu.address_space<workgroup>> into vector<16x128xf32>
  return
}

// -----

func.func @f(%a: memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>, %b: memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>,
             %c: vector<32x64xf32>, %i: index) {
  // expected-error @below {{expected a warpgroup to take panels of 128 bytes and 64 rows at a time, and each warp 16 rows of all columns, at most 256}}
  %d = tile.stage_matmul %a, %b[%i] at [%i, %i] into %c {warpgroup}
      : memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>, memref<2x1x64x64xbf16, #gpu.address_space<workgroup>> into vector<32x64xf32>
  return
}

// -----

func.func @f(%ring: memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>, %value: vector<16x64xbf16>, %i: index) {
  // expected-error @below {{expected a tensor map, but got 'index'}}
  tile.save_async %value, %i at [%i, %i] via %ring[%i]
      : vector<16x64xbf16>, index via memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
  return
}
