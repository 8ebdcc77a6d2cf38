"""What an idle worker compiles first, so that a real kernel finds the usual code of MLIR and LLVM loaded."""

from flydsl.toolchain.wire import Request

_MODULE = b"""
gpu.module @m {
  llvm.mlir.global internal @lds() {addr_space = 3 : i32, alignment = 16 : i64} : !llvm.array<1024 x i8>
  gpu.func @k(%p: !llvm.ptr<1>, %n: i32) kernel attributes {known_block_size = array<i32: 256, 1, 1>} {
    %one = arith.constant 1 : i32
    %wave = arith.constant 64 : i32
    %zero = arith.constant 0.0 : f32
    %slot = llvm.alloca %one x !llvm.array<16 x i8> : (i32) -> !llvm.ptr<5>
    %x = gpu.thread_id x
    %thread = arith.index_cast %x : index to i32
    %sum = scf.for %i = %thread to %n step %wave iter_args(%total = %zero) -> f32 : i32 {
      %at = llvm.getelementptr %p[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, vector<4xf16>
      %loaded = llvm.load %at : !llvm.ptr<1> -> vector<4xf16>
      llvm.store %loaded, %slot : vector<4xf16>, !llvm.ptr<5>
      %halves = llvm.load %slot : !llvm.ptr<5> -> vector<4xf16>
      %wide = arith.extf %halves : vector<4xf16> to vector<4xf32>
      %next = vector.reduction <add>, %wide, %total : vector<4xf32> into f32
      gpu.barrier
      scf.yield %next : f32
    }
    %other, %valid = gpu.shuffle xor %sum, %one, %wave : f32
    %larger = arith.maximumf %sum, %other : f32
    %lds = llvm.mlir.addressof @lds : !llvm.ptr<3>
    %own = llvm.getelementptr %lds[%thread] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, f32
    llvm.store %larger, %own : f32, !llvm.ptr<3>
    gpu.barrier
    %inside = arith.cmpi slt, %thread, %n : i32
    scf.if %inside {
      %first = llvm.load %lds : !llvm.ptr<3> -> f32
      %power = math.exp %first : f32
      %result = arith.divf %power, %sum : f32
      llvm.store %result, %p : f32, !llvm.ptr<1>
    }
    gpu.return
  }
}"""
REQUEST = Request(_MODULE, "gfx942", 64, None)
