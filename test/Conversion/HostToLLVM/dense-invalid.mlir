// RUN: vortex-opt %s --vortex-link-kernels --vortex-convert-host-to-abi --split-input-file --verify-diagnostics

// expected-error @below {{expected "x" to hold bf16, f16, f32, f8E4M3FN, f8E5M2, i8, i32 or i64, but got 'f64'}}
#x = #tile.parameter<"x", read, tensor<4xf64>, affine_map<() -> (4)>>

// -----

// expected-error @below {{expected "x" to be a packed tensor or memref of rank 0 to 6}}
#x = #tile.parameter<"x", read, memref<4xf32, strided<[2]>>, affine_map<() -> (4)>>

// -----

// expected-error @below {{expected the shape of "x" to give each axis of 'tensor<?xf32>' in symbols, constants, sums, products and divisions by positive constants}}
#x = #tile.parameter<"x", read, tensor<?xf32>, affine_map<()[s0] -> (s0 mod 2)>>

// -----

// expected-error @below {{expected symbol s0 to be the size of an axis of some argument}}
#f = #tile.signature<parameters = [<"y", result, tensor<?xf32>, affine_map<()[s0] -> (s0)>>]>

// -----

!map = !nvgpu.tensormap.descriptor<tensor = memref<32xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>
func.func @large_box(%x: memref<64xf32>, %workspace: memref<?xi8>, %status: memref<5xi64>, %processors: index)
    attributes {tile.signature = #tile.signature<parameters = [<"x", read, tensor<64xf32>, affine_map<() -> (64)>>]>} {
  %any = memref.cast %x : memref<64xf32> to memref<*xf32>
  %size = arith.constant 257 : index
  // expected-error @below {{expected a box of 1 sizes from 1 to 256}}
  %map = nvgpu.tma.create.descriptor %any box[%size] : memref<*xf32> -> !map
  return
}

// -----

!map = !nvgpu.tensormap.descriptor<tensor = memref<32xi32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>
func.func @rounded_integers(%x: memref<64xi32>, %workspace: memref<?xi8>, %status: memref<5xi64>, %processors: index)
    attributes {tile.signature = #tile.signature<parameters = [<"x", read, tensor<64xi32>, affine_map<() -> (64)>>]>} {
  %any = memref.cast %x : memref<64xi32> to memref<*xi32>
  %size = arith.constant 32 : index
  // expected-error @below {{expected f32 to round to tf32, but got 'memref<64xi32>'}}
  %map = nvgpu.tma.create.descriptor %any box[%size] {tile.rounds_to_tf32} : memref<*xi32> -> !map
  return
}

// -----

// expected-error @below {{expected two sizes in symbols, constants, sums, products and divisions by positive constants}}
#c = #tile.condition<affine_map<()[s0] -> (s0 mod 2, 0)>, line 1>

// -----

// expected-error @below {{expected symbol s0 to be the size of an axis of some argument}}
#f = #tile.signature<parameters = [] conditions = [<affine_map<()[s0] -> (s0 * 2, 6)>, line 1>]>
