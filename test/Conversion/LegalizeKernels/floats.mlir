// RUN: vortex-opt %s --vortex-legalize-kernels=target=cpu | FileCheck %s --check-prefixes=CHECK,CPU,SOFT
// RUN: vortex-opt %s --vortex-legalize-kernels=target=sm_80 | FileCheck %s --check-prefixes=CHECK,GPU,SOFT,SM80
// RUN: vortex-opt %s --vortex-legalize-kernels=target=sm_89 | FileCheck %s --check-prefixes=CHECK,GPU,SM89

gpu.module @kernels {
  // CHECK-LABEL: func @widen_bf16
  // CPU:       %[[WIDE:.*]] = arith.extui %{{.*}} : vector<8xi16> to vector<8xi32>
  // CPU:       arith.shli %[[WIDE]]
  // GPU:       %[[WORDS:.*]] = vector.bitcast %{{.*}} : vector<8xbf16> to vector<4xi32>
  // GPU:       %[[LOW:.*]] = arith.shli %[[WORDS]]
  // GPU:       %[[HIGH:.*]] = arith.andi %[[WORDS]]
  // GPU:       vector.interleave %[[LOW]], %[[HIGH]]
  // CHECK-NOT: arith.extf
  gpu.func @widen_bf16(%x: vector<8xbf16>) -> vector<8xf32> {
    %y = arith.extf %x : vector<8xbf16> to vector<8xf32>
    gpu.return %y : vector<8xf32>
  }

  // CHECK-LABEL: func @narrow_to_bf16
  // CPU-NOT:   arith.truncf
  // CPU:       arith.bitcast %{{.*}} : i16 to bf16
  // GPU:       arith.truncf %{{.*}} : f32 to bf16
  gpu.func @narrow_to_bf16(%x: f32) -> bf16 {
    %y = arith.truncf %x : f32 to bf16
    gpu.return %y : bf16
  }

  // CHECK-LABEL:  func @widen_fp8
  // CPU:          arith.extf %{{.*}} : vector<2x3xf16> to vector<2x3xf32>
  // SM80-COUNT-2: arith.mulf {{.*}} : vector<4xf16>
  // SM89-COUNT-4: nvvm.convert.f8x2.to.f16x2 {{.*}}(f8E4M3FN)
  // GPU:          arith.extf %{{.*}} : vector<2x3xf16> to vector<2x3xf32>
  gpu.func @widen_fp8(%x: vector<2x3xf8E4M3FN>) -> vector<2x3xf32> {
    %y = arith.extf %x : vector<2x3xf8E4M3FN> to vector<2x3xf32>
    gpu.return %y : vector<2x3xf32>
  }

  // The first operand of `cvt` goes to the upper byte.
  // CHECK-LABEL: func @narrow_to_fp8
  // SOFT-NOT:  arith.truncf
  // SOFT:      arith.trunci %{{.*}} : vector<2xi32> to vector<2xi8>
  // SM89:      %[[LOW:.*]] = vector.extract %{{.*}}[0]
  // SM89:      %[[HIGH:.*]] = vector.extract %{{.*}}[1]
  // SM89:      nvvm.convert.f32x2.to.f8x2 %[[HIGH]], %[[LOW]] {{.*}}<rn>{{.*}}<satfinite>{{.*}}(f8E5M2)
  gpu.func @narrow_to_fp8(%x: vector<2xf32>) -> vector<2xf8E5M2> {
    %y = arith.truncf %x : vector<2xf32> to vector<2xf8E5M2>
    gpu.return %y : vector<2xf8E5M2>
  }

  // CHECK-LABEL: func @arithmetic
  // CHECK:     arith.mulf {{.*}} : f32
  // GPU:       arith.truncf %{{.*}} : f32 to bf16
  gpu.func @arithmetic(%x: bf16, %y: bf16) -> bf16 {
    %z = arith.mulf %x, %y : bf16
    gpu.return %z : bf16
  }

  // CHECK-LABEL: func @transcendentals
  // CHECK-NOT: math.{{exp |log|tanh|rsqrt}}
  // CHECK:     math.sqrt
  // CHECK-NOT: math.{{exp |log|tanh|rsqrt}}
  gpu.func @transcendentals(%x: vector<4xf32>) -> vector<4xf32> {
    %0 = math.exp %x : vector<4xf32>
    %1 = math.log %0 : vector<4xf32>
    %2 = math.tanh %1 : vector<4xf32>
    %3 = math.rsqrt %2 : vector<4xf32>
    gpu.return %3 : vector<4xf32>
  }
}
