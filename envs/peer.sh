# Activates the peer environment. Upstream looks for its linker and device libraries in a ROCm tree, so make one.
export ROCM_PATH="$CONDA_PREFIX/rocm"
if [ ! -e "$ROCM_PATH/llvm/bin/ld.lld" ] || [ ! -e "$ROCM_PATH/amdgcn/bitcode/ocml.bc" ]; then
  mkdir -p "$ROCM_PATH/llvm/bin" "$ROCM_PATH/amdgcn"
  ln -sfn "$CONDA_PREFIX/bin/ld.lld" "$ROCM_PATH/llvm/bin/ld.lld"
  ln -sfn "$(dirname "$(find "$CONDA_PREFIX/lib" -name ocml.bc -print -quit)")" "$ROCM_PATH/amdgcn/bitcode"
fi
