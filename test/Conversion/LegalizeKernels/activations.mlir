// RUN: vortex-opt %s --vortex-legalize-kernels=target=sm_80 | FileCheck %s
// RUN: vortex-opt %s --vortex-legalize-kernels=target=cpu | FileCheck %s --check-prefix=CPU

// The CPU divides as it is told to.
// CPU-LABEL: func @logistic
// CPU:       arith.divf %arg0
// CPU-LABEL: func @argument
// CPU:       arith.divf %arg0

gpu.module @kernels {
  // CHECK-LABEL: func @added_to_one
  // CHECK-NOT:   arith.select
  // CHECK:       gpu.return
  gpu.func @added_to_one(%x: vector<2xf32>, %a: vector<2xf32>) -> vector<2xf32> {
    %one = arith.constant dense<1.0> : vector<2xf32>
    %0 = math.tanh %x : vector<2xf32>
    %1 = arith.subf %one, %0 : vector<2xf32>
    %2 = math.erf %1 : vector<2xf32>
    %3 = math.fma %a, %2, %a : vector<2xf32>
    gpu.return %3 : vector<2xf32>
  }

  // Each of these may give a small result, which needs the series.
  // CHECK-LABEL:   func @may_be_small
  // CHECK-COUNT-4: arith.select
  // CHECK:         gpu.return
  gpu.func @may_be_small(%w: f32, %x: f32, %y: f32, %z: f32) -> (f32, f32, f32, f32, f32) {
    %one = arith.constant 1.0 : f32
    %little = arith.constant 1.0e-3 : f32
    %0 = math.tanh %w : f32
    %1 = arith.addf %0, %little : f32
    %2 = math.erf %x : f32
    %3 = math.fma %w, %2, %one : f32
    %4 = math.tanh %y : f32
    %5 = arith.addf %4, %one : f32
    %6 = math.tanh %z : f32
    %7 = math.fma %6, %6, %6 : f32
    gpu.return %1, %3, %4, %5, %7 : f32, f32, f32, f32, f32
  }

  // CHECK-LABEL:   func @logistic
  // CHECK-COUNT-2: nvvm.rcp.approx.ftz.f
  // CHECK-NOT:     arith.divf
  // CHECK:         %[[EIGHTH:.*]] = arith.mulf %arg0, %{{.*}} : vector<2xf32>
  // CHECK:         arith.mulf %[[EIGHTH]], %{{.*}} : vector<2xf32>
  gpu.func @logistic(%x: vector<2xf32>, %y: vector<2xf32>) -> vector<2xf32> {
    %one = arith.constant dense<1.0> : vector<2xf32>
    %0 = math.exp %y : vector<2xf32>
    %1 = arith.addf %one, %0 : vector<2xf32>
    %2 = arith.divf %x, %1 : vector<2xf32>
    gpu.return %2 : vector<2xf32>
  }

  // CHECK-LABEL: func @argument
  // CHECK:       %[[RECIPROCAL:.*]] = arith.constant 2.000000e-01
  // CHECK-NOT:   arith.divf
  // CHECK:       arith.mulf %arg0, %[[RECIPROCAL]]
  gpu.func @argument(%x: f32) -> f32 {
    %five = arith.constant 5.0 : f32
    %0 = arith.divf %x, %five : f32
    %1 = math.tanh %0 : f32
    gpu.return %1 : f32
  }

  // A divisor that may be subnormal, a quotient that is also seen as it is, and
  // a reciprocal that is not finite.
  // CHECK-LABEL:   func @exact
  // CHECK-COUNT-3: arith.divf
  gpu.func @exact(%x: f32) -> (f32, f32, f32, f32) {
    %five = arith.constant 5.0 : f32
    %tiny = arith.constant 1.0e-40 : f32
    %0 = math.exp %x : f32
    %1 = arith.addf %0, %tiny : f32
    %2 = arith.divf %x, %1 : f32
    %3 = arith.divf %x, %five : f32
    %4 = math.tanh %3 : f32
    %5 = arith.divf %x, %tiny : f32
    %6 = math.erf %5 : f32
    gpu.return %2, %3, %4, %6 : f32, f32, f32, f32
  }
}
