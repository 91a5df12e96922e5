# Source this from bash to put the toolchain that scripts/toolchain installed on the paths.
export FATLINK_TOOLCHAIN=${FATLINK_TOOLCHAIN:-$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.toolchain}
export PATH=$FATLINK_TOOLCHAIN/dpcpp-2025.3.2/bin:$FATLINK_TOOLCHAIN/llvm/bin:$FATLINK_TOOLCHAIN/ocloc/bin:$PATH
export LD_LIBRARY_PATH=$FATLINK_TOOLCHAIN/dpcpp-2025.3.2/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export OCL_ICD_VENDORS=$FATLINK_TOOLCHAIN/dpcpp-2025.3.2/etc/OpenCL/vendors
