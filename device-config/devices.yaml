# The built-in device table. docs/device-configuration.md describes the keys.
#
# A wrong "no" loses a kernel, so an aspect is absent and a limit is stated only where a source
# says so. Whatever is left out is unknown, and unknown keeps the code.

schema-version: 1

# ---- Targets that stand for many devices. Each states only what holds for all of them.

spir64:
  aliases: [spirv64]
  source: &any Compiled at run time for any device, so nothing is known.
spir: {aliases: [spirv32], source: *any}

.gpu:
  aspects: [gpu]
  absent-aspects: [cpu, accelerator, custom]

spir64_gen:
  extends: .gpu
  architecture: spir64_gen
  absent-aspects: &cuda-only [ext_oneapi_cuda_async_barrier, ext_oneapi_cuda_cluster_group]
  aot-toolchain: ocloc
  source: Any Intel GPU, present or future.

# This also speaks for GPUs newer than the table, all of which run older PTX.
nvptx64:
  extends: .gpu
  architecture: nvptx64
  aspects: [fp64, usm_device_allocations, usm_host_allocations, usm_shared_allocations]
  absent-aspects: [ext_intel_esimd]
  sub-group-sizes: [32]
  source: Any NVIDIA GPU, present or future.

amdgcn:
  extends: .gpu
  architecture: amdgcn
  aspects: [fp16, fp64]
  absent-aspects: [ext_intel_esimd, ext_oneapi_cuda_async_barrier, ext_oneapi_cuda_cluster_group]
  source: Any AMD GPU, present or future.

# ---- CPUs

native_cpu:
  architecture: native_cpu
  aspects: [cpu]
  absent-aspects: [gpu, accelerator, custom]
  source: The host's own CPU.

# The device reports a limit on argument bytes and runs kernels beyond it, so none is stated.
# Nor is one on work-groups, which is a setting of the OpenCL runtime and not of the hardware.
spir64_x86_64:
  aliases: [x86_64]
  architecture: cpu
  aspects: [cpu, fp16, fp64, atomic64, online_compiler, online_linker, queue_profiling,
    usm_device_allocations, usm_host_allocations, usm_shared_allocations, usm_system_allocations,
    usm_atomic_host_allocations, usm_atomic_shared_allocations, ext_oneapi_native_assert,
    ext_oneapi_ballot_group, ext_oneapi_fixed_size_group, ext_oneapi_opportunistic_group,
    ext_oneapi_tangle_group, ext_oneapi_fragment, ext_oneapi_chunk, ext_oneapi_tangle,
    ext_oneapi_private_alloca, ext_oneapi_virtual_functions]
  absent-aspects: [gpu, accelerator, custom, ext_intel_esimd, ext_oneapi_cuda_async_barrier,
    ext_oneapi_cuda_cluster_group]
  sub-group-sizes: [4, 8, 16, 32, 64]
  aot-toolchain: opencl-aot
  source: The OpenCL CPU device of DPC++ 2025.3.2 and 2026.2.

.amx:
  extends: spir64_x86_64
  instruction-set: avx512
  aspects: [ext_intel_matrix]
  source: As spir64_x86_64; matrix shapes from intel/llvm sycl/source/detail/device_impl.hpp.

intel_cpu_spr:
  extends: .amx
  joint-matrix:
    - &amx-int8 {a: [sint8, uint8], c: sint32, max-m: 16, max-n: 16, max-k: 64}
    - {a: bf16, c: fp32, max-m: 16, max-n: 16, max-k: 32}
  aot-toolchain-options: -march=spr
intel_cpu_gnr:
  extends: .amx
  joint-matrix:
    - *amx-int8
    - &amx-bf16 {a: bf16, c: fp32, max-m: 16, max-n: 16, max-k: 32}
    - &amx-fp16 {a: fp16, c: fp32, max-m: 16, max-n: 16, max-k: 32}
  aot-toolchain-options: -march=gnr
intel_cpu_dmr:
  extends: .amx
  joint-matrix:
    - *amx-int8
    - *amx-bf16
    - *amx-fp16
    - {a: tf32, c: fp32, max-m: 16, max-n: 16, max-k: 16}

# ---- Intel GPUs

.intel:
  extends: .gpu
  aspects: [fp16, atomic64, usm_device_allocations, usm_host_allocations, usm_shared_allocations,
    ext_intel_esimd, ext_oneapi_ballot_group, ext_oneapi_fixed_size_group,
    ext_oneapi_opportunistic_group, ext_oneapi_tangle_group, ext_oneapi_fragment, ext_oneapi_chunk,
    ext_oneapi_tangle]
  absent-aspects: *cuda-only
  sub-group-sizes: [8, 16, 32]
  max-argument-bytes: 2048
  source: >-
    Aspects and sub-group sizes from the table in DPC++ 2025.3.2; USM, limits and versions from
    intel/compute-runtime; matrix shapes from intel/llvm sycl/source/detail/device_impl.hpp.

.no-xmx:
  absent-aspects: [ext_intel_matrix]
  joint-matrix: []

.xmx8:
  aspects: [ext_intel_matrix]
  may_support_other_aspects: true
  joint-matrix:
    - {a: [sint8, uint8], c: sint32, max-m: 8, n: 8, k: 32}
    - {a: fp16, c: fp32, max-m: 8, n: 8, k: 16}
    - {a: bf16, c: fp32, max-m: 8, n: 8, k: 16}
    - {a: bf16, c: fp32, m: 32, n: 32, k: 16}

.xmx16:
  aspects: [ext_intel_matrix]
  may_support_other_aspects: true
  joint-matrix:
    - {a: [sint8, uint8], c: sint32, max-m: 8, n: 16, k: 32}
    - {a: tf32, c: fp32, max-m: 8, n: 16, k: 8}
    - {a: fp16, c: [fp16, fp32], max-m: 8, n: 16, k: 16}
    - {a: fp16, c: [fp16, fp32], m: 16, n: 16, k: 16}
    - {a: fp16, c: [fp16, fp32], m: 1, n: 64, k: 16}
    - {a: fp16, c: [fp16, fp32], m: 1, n: 64, k: 32}
    - {a: fp16, c: [fp16, fp32], m: 32, n: 64, k: 16}
    - {a: fp16, c: [fp16, fp32], m: 32, n: 64, k: 32}
    - {a: bf16, c: [bf16, fp32], max-m: 8, n: 16, k: 16}
    - {a: bf16, c: [bf16, fp32], m: 16, n: 16, k: 16}
    - {a: bf16, c: [bf16, fp32], m: 1, n: 64, k: 16}
    - {a: bf16, c: [bf16, fp32], m: 1, n: 64, k: 32}
    - {a: bf16, c: [bf16, fp32], m: 32, n: 64, k: 16}
    - {a: bf16, c: [bf16, fp32], m: 32, n: 64, k: 32}

# The driver allows the largest power of two of work-items that a sub-slice's threads hold at the
# narrowest sub-group size, up to a ceiling of 1024.
.gen9: {extends: [.intel, .no-xmx], aspects: [fp64], max-work-group-size: 256}
.gen11: {extends: [.intel, .no-xmx], absent-aspects: [fp64], max-work-group-size: 256}
.xe-lp: {extends: [.intel, .no-xmx], absent-aspects: [fp64], max-work-group-size: 512}
.xe-hpg: {extends: [.intel, .xmx8], absent-aspects: [fp64], max-work-group-size: 1024}
.xe-lpg: {extends: .intel, aspects: [fp64], max-work-group-size: 1024}
.xe-hpc: {extends: .intel, aspects: [fp64], sub-group-sizes: [16, 32], max-work-group-size: 1024}
# Newer drivers raise the ceiling to 2048, so only sizes above that are sure to fail.
.xe2: {extends: .xe-hpc, max-work-group-size: 2048}

intel_gpu_bdw: {extends: .gen9, ip-versions: 8.0.0}
intel_gpu_skl: {extends: .gen9, ip-versions: 9.0.9}
intel_gpu_kbl: {extends: .gen9, ip-versions: 9.1.9}
intel_gpu_cfl: {extends: .gen9, ip-versions: 9.2.9}
intel_gpu_apl: {extends: .gen9, ip-versions: 9.3.0, aliases: intel_gpu_bxt}
intel_gpu_glk: {extends: .gen9, ip-versions: 9.4.0}
intel_gpu_whl: {extends: .gen9, ip-versions: 9.5.0}
intel_gpu_aml: {extends: .gen9, ip-versions: 9.6.0}
intel_gpu_cml: {extends: .gen9, ip-versions: 9.7.0}

intel_gpu_icllp: {extends: .gen11, ip-versions: 11.0.0, aliases: intel_gpu_icl}
intel_gpu_ehl: {extends: .gen11, ip-versions: 11.2.0, aliases: intel_gpu_jsl}

intel_gpu_tgllp: {extends: .xe-lp, ip-versions: 12.0.0, aliases: intel_gpu_tgl}
intel_gpu_rkl: {extends: .xe-lp, ip-versions: 12.1.0}
intel_gpu_adl_s: {extends: .xe-lp, ip-versions: 12.2.0, aliases: intel_gpu_rpl_s}
intel_gpu_adl_p: {extends: .xe-lp, ip-versions: 12.3.0, aliases: intel_gpu_rpl_p, products: [Iris Xe]}
intel_gpu_adl_n: {extends: .xe-lp, ip-versions: 12.4.0}
intel_gpu_dg1: {extends: .xe-lp, ip-versions: 12.10.0}

intel_gpu_acm_g10:
  extends: .xe-hpg
  products: [Arc A770, Arc A750, Arc A580, Data Center GPU Flex 170]
  aliases: [intel_gpu_dg2_g10, intel_gpu_ats_m150]
  ip-versions: [12.55.8, 12.55.0, 12.55.1, 12.55.4]
intel_gpu_acm_g11:
  extends: .xe-hpg
  products: [Arc A380, Arc A310, Data Center GPU Flex 140]
  aliases: [intel_gpu_dg2_g11, intel_gpu_ats_m75]
  ip-versions: [12.56.5, 12.56.0, 12.56.4]
  compatible-binaries: 12.55.8
intel_gpu_acm_g12:
  extends: .xe-hpg
  aliases: intel_gpu_dg2_g12
  ip-versions: 12.57.0
  compatible-binaries: 12.55.8

intel_gpu_pvc:
  extends: [.xe-hpc, .xmx16]
  products: [Data Center GPU Max, Data Center GPU Max 1100, Data Center GPU Max 1550]
  ip-versions: [12.60.7, 12.60.0, 12.60.1, 12.60.3, 12.60.5, 12.60.6]
intel_gpu_pvc_vg: {extends: .xe-hpc, ip-versions: 12.61.7}

intel_gpu_mtl_u:
  extends: [.xe-lpg, .no-xmx]
  aliases: [intel_gpu_mtl_s, intel_gpu_mtl_m, intel_gpu_arl_u, intel_gpu_arl_s]
  ip-versions: [12.70.4, 12.70.0]
intel_gpu_mtl_h:
  extends: [.xe-lpg, .no-xmx]
  products: [Core Ultra 100H]
  aliases: intel_gpu_mtl_p
  ip-versions: [12.71.4, 12.71.0]
  compatible-binaries: 12.70.4
intel_gpu_arl_h:
  extends: [.xe-lpg, .xmx8]
  ip-versions: [12.74.4, 12.74.0]
  products: [Core Ultra 200H, Arc 140T, Arc 130T]

intel_gpu_bmg_g21:
  extends: [.xe2, .xmx16]
  products: [Arc B580, Arc B570, Arc Pro B50, Arc Pro B60]
  ip-versions: &bmg-g21 [20.1.4, 20.1.0, 20.1.1]
  compatible-binaries: [20.1.4, 20.1.1]
# The source lists no matrix shapes for bmg_g31 and wcl, and later runtimes may offer some.
intel_gpu_bmg_g31:
  extends: .xe2
  ip-versions: 20.2.0
  compatible-binaries: *bmg-g21
  products: [Arc Pro B70, Arc Pro B65]
intel_gpu_lnl_m:
  extends: [.xe2, .xmx16]
  products: [Core Ultra 200V, Arc 140V, Arc 130V, Lunar Lake]
  ip-versions: [20.4.4, 20.4.0, 20.4.1]
  compatible-binaries: *bmg-g21

intel_gpu_ptl_h:
  extends: [.xe2, .xmx16]
  ip-versions: [30.0.4, 30.0.0]
  products: [Core Ultra Series 3, Arc B390, Panther Lake]
intel_gpu_ptl_u:
  extends: [.xe2, .xmx16]
  ip-versions: [30.1.1, 30.1.0]
  compatible-binaries: 30.0.4
intel_gpu_wcl: {extends: .xe2, ip-versions: [30.3.0, 30.3.1], compatible-binaries: 30.0.4}

# ocloc reports matrix extensions for these, but no source lists their shapes. DPC++ spells three
# of them with the version of their first stepping.
.xe3: {extends: .xe2, aspects: [ext_intel_matrix]}
intel_gpu_nvl_s:
  extends: .xe3
  aliases: [intel_gpu_nvl_hx, intel_gpu_nvl_ul, intel_gpu_30_4_0]
  ip-versions: [30.4.4, 30.4.0]
  compatible-binaries: 30.0.4
intel_gpu_nvl_u:
  extends: .xe3
  aliases: [intel_gpu_nvl_h, intel_gpu_30_5_0]
  ip-versions: [30.5.4, 30.5.0, 30.5.1]
  compatible-binaries: 30.0.4
intel_gpu_nvl_p: {extends: .xe3, aliases: intel_gpu_35_10_0, ip-versions: [35.10.4, 35.10.0]}
intel_gpu_cri: {extends: .xe3, ip-versions: 35.11.0}

# One binary for a family: these state what all of its members share.
intel_gpu_dg2: {extends: .xe-hpg}
intel_gpu_mtl: {extends: [.xe-lpg, .no-xmx]}
intel_gpu_bmg: {extends: .xe2}
intel_gpu_ptl: {extends: .xe2}

# ---- NVIDIA GPUs. An entry describes that GPU alone, not the later ones that run its PTX.

.maxwell:
  extends: nvptx64
  aspects: [ext_oneapi_native_assert, ext_oneapi_bindless_images, ext_oneapi_ballot_group,
    ext_oneapi_fixed_size_group, ext_oneapi_opportunistic_group, ext_oneapi_fragment,
    ext_oneapi_chunk]
  absent-aspects: [fp16, atomic64, ext_oneapi_cuda_async_barrier, ext_oneapi_cuda_cluster_group]
  max-work-group-size: 1024
  max-work-item-sizes: [1024, 1024, 64]
  max-argument-bytes: 4352
  joint-matrix: []
  source: >-
    Aspects from the table in DPC++ 2025.3.2, whose sm_90 stands in for later GPUs; work-group
    limits from NVIDIA/cccl (architecture traits); argument limits from ptxas 12.9; matrix shapes
    from intel/llvm sycl/source/detail/device_impl.hpp.
.pascal: {extends: .maxwell, aspects: [fp16, atomic64]}
.volta:
  extends: .pascal
  max-argument-bytes: 32764
  joint-matrix:
    - &fp16-16x16 {a: fp16, c: [fp16, fp32], m: 16, n: 16, k: 16}
    - &fp16-8x32 {a: fp16, c: [fp16, fp32], m: 8, n: 32, k: 16}
    - &fp16-32x8 {a: fp16, c: [fp16, fp32], m: 32, n: 8, k: 16}
.turing:
  extends: .volta
  joint-matrix:
    - *fp16-16x16
    - *fp16-8x32
    - *fp16-32x8
    - &sint8-16x16 {a: sint8, c: sint32, m: 16, n: 16, k: 16}
    - &sint8-8x32 {a: sint8, c: sint32, m: 8, n: 32, k: 16}
    - &sint8-32x8 {a: sint8, c: sint32, m: 32, n: 8, k: 16}
    - &uint8-16x16 {a: uint8, c: sint32, m: 16, n: 16, k: 16}
    - &uint8-8x32 {a: uint8, c: sint32, m: 8, n: 32, k: 16}
    - &uint8-32x8 {a: uint8, c: sint32, m: 32, n: 8, k: 16}
.ampere:
  extends: .turing
  aspects: [ext_oneapi_cuda_async_barrier]
  joint-matrix:
    - *fp16-16x16
    - *fp16-8x32
    - *fp16-32x8
    - *sint8-16x16
    - *sint8-8x32
    - *sint8-32x8
    - *uint8-16x16
    - *uint8-8x32
    - *uint8-32x8
    - {a: bf16, c: fp32, m: 16, n: 16, k: 16}
    - {a: bf16, c: fp32, m: 8, n: 32, k: 16}
    - {a: bf16, c: fp32, m: 32, n: 8, k: 16}
    - {a: tf32, c: fp32, m: 16, n: 16, k: 8}
    - {a: fp64, c: fp64, m: 8, n: 8, k: 4}
.hopper: {extends: .ampere, aspects: [ext_oneapi_cuda_cluster_group]}
.blackwell: {extends: .hopper, joint-matrix: unknown}

nvidia_gpu_sm_50: {extends: .maxwell}
nvidia_gpu_sm_52: {extends: .maxwell}
nvidia_gpu_sm_53: {extends: .maxwell, aspects: [fp16]}
nvidia_gpu_sm_60: {extends: .pascal, products: [P100]}
nvidia_gpu_sm_61:
  extends: .pascal
  products: [GeForce GTX 1080, GeForce GTX 1080 Ti, GeForce GTX 1070, GeForce GTX 1060, P40, P4]
nvidia_gpu_sm_62: {extends: .pascal}
nvidia_gpu_sm_70: {extends: .volta, products: [V100]}
nvidia_gpu_sm_72: {extends: .turing}
nvidia_gpu_sm_75:
  extends: .turing
  products: [T4, GeForce RTX 2080 Ti, GeForce RTX 2080, GeForce RTX 2070, GeForce RTX 2060, GeForce GTX 1660,
    GeForce GTX 1650]
nvidia_gpu_sm_80: {extends: .ampere, products: [A100, A800, A30]}
nvidia_gpu_sm_86:
  extends: .ampere
  products: [GeForce RTX 3090, GeForce RTX 3090 Ti, GeForce RTX 3080, GeForce RTX 3080 Ti, GeForce RTX 3070,
    GeForce RTX 3070 Ti, GeForce RTX 3060, GeForce RTX 3060 Ti, GeForce RTX 3050, A10, A10G, A40, A16, A2,
    RTX A6000, RTX A5000, RTX A4000]
nvidia_gpu_sm_87: {extends: .ampere, products: [Jetson Orin]}
nvidia_gpu_sm_88: {extends: .ampere}
nvidia_gpu_sm_89:
  extends: .ampere
  products: [GeForce RTX 4090, GeForce RTX 4080, GeForce RTX 4070, GeForce RTX 4070 Ti, GeForce RTX 4060,
    GeForce RTX 4060 Ti, L40S, L40, L20, L4, RTX 6000 Ada]
nvidia_gpu_sm_90: {extends: .hopper, products: [H100, H200, GH200, H800, H20]}
nvidia_gpu_sm_90a: {extends: .hopper}
nvidia_gpu_sm_100: {extends: .blackwell, products: [B200, GB200, B100]}
nvidia_gpu_sm_100f: {extends: .blackwell}
nvidia_gpu_sm_100a: {extends: .blackwell}
nvidia_gpu_sm_101: {extends: .blackwell}
nvidia_gpu_sm_101f: {extends: .blackwell}
nvidia_gpu_sm_101a: {extends: .blackwell}
nvidia_gpu_sm_103: {extends: .blackwell, products: [B300, GB300]}
nvidia_gpu_sm_103f: {extends: .blackwell}
nvidia_gpu_sm_103a: {extends: .blackwell}
nvidia_gpu_sm_110: {extends: .blackwell, products: [Jetson Thor]}
nvidia_gpu_sm_110f: {extends: .blackwell}
nvidia_gpu_sm_110a: {extends: .blackwell}
nvidia_gpu_sm_120:
  extends: .blackwell
  products: [GeForce RTX 5090, GeForce RTX 5080, GeForce RTX 5070, GeForce RTX 5070 Ti, GeForce RTX 5060,
    GeForce RTX 5060 Ti, GeForce RTX 5050, RTX PRO 6000 Blackwell]
nvidia_gpu_sm_120f: {extends: .blackwell}
nvidia_gpu_sm_120a: {extends: .blackwell}
nvidia_gpu_sm_121: {extends: .blackwell, products: [DGX Spark, GB10]}
nvidia_gpu_sm_121f: {extends: .blackwell}
nvidia_gpu_sm_121a: {extends: .blackwell}

# ---- AMD GPUs

.gcn:
  extends: amdgcn
  sub-group-sizes: [64]
  max-work-group-size: 1024
  source: >-
    Aspects from the table in DPC++ 2025.3.2; wavefront sizes and the work-group limit from LLVM's
    AMDGPU back end; matrix shapes from intel/llvm sycl/source/detail/device_impl.hpp.
# Code is built for one wavefront size or the other, and these GPUs run both.
.rdna: {extends: .gcn, sub-group-sizes: [32, 64]}

amd_gpu_gfx600: {extends: .gcn}
amd_gpu_gfx601: {extends: .gcn}
amd_gpu_gfx602: {extends: .gcn}
amd_gpu_gfx700: {extends: .gcn}
amd_gpu_gfx701: {extends: .gcn}
amd_gpu_gfx702: {extends: .gcn}
amd_gpu_gfx703: {extends: .gcn}
amd_gpu_gfx704: {extends: .gcn}
amd_gpu_gfx705: {extends: .gcn}
amd_gpu_gfx801: {extends: .gcn}
amd_gpu_gfx802: {extends: .gcn}
amd_gpu_gfx803: {extends: .gcn}
amd_gpu_gfx805: {extends: .gcn}
amd_gpu_gfx810: {extends: .gcn}
amd_gpu_gfx900: {extends: .gcn}
amd_gpu_gfx902: {extends: .gcn}
amd_gpu_gfx904: {extends: .gcn}
amd_gpu_gfx906: {extends: .gcn, products: [Instinct MI50]}
amd_gpu_gfx908: {extends: .gcn, products: [Instinct MI100]}
amd_gpu_gfx909: {extends: .gcn}
amd_gpu_gfx90a:
  extends: .gcn
  products: [Instinct MI250, Instinct MI250X, Instinct MI210]
  aspects: [atomic64]
  joint-matrix:
    - {a: fp16, c: fp32, m: 32, n: 32, k: 8}
    - {a: fp16, c: fp32, m: 16, n: 16, k: 16}
    - {a: bf16, c: fp32, m: 32, n: 32, k: 8}
    - {a: bf16, c: fp32, m: 16, n: 16, k: 16}
    - {a: sint8, c: sint32, m: 32, n: 32, k: 8}
    - {a: sint8, c: sint32, m: 16, n: 16, k: 16}
    - {a: fp64, c: fp64, m: 16, n: 16, k: 4}
amd_gpu_gfx90c: {extends: .gcn}
amd_gpu_gfx940: {extends: .gcn}
amd_gpu_gfx941: {extends: .gcn}
amd_gpu_gfx942: {extends: .gcn, products: [Instinct MI300X, Instinct MI300A, Instinct MI325X]}
amd_gpu_gfx950: {extends: .gcn, products: [Instinct MI355X, Instinct MI350X]}
amd_gpu_gfx9_generic: {extends: .gcn}
amd_gpu_gfx9_4_generic: {extends: .gcn}

amd_gpu_gfx1010: {extends: .rdna}
amd_gpu_gfx1011: {extends: .rdna}
amd_gpu_gfx1012: {extends: .rdna}
amd_gpu_gfx1013: {extends: .rdna}
amd_gpu_gfx1030:
  extends: .rdna
  aspects: [atomic64]
  products: [Radeon RX 6900 XT, Radeon RX 6950 XT, Radeon RX 6800 XT, Radeon RX 6800, Radeon PRO W6800]
amd_gpu_gfx1031: {extends: .rdna, products: [Radeon RX 6700 XT]}
amd_gpu_gfx1032: {extends: .rdna, products: [Radeon RX 6600]}
amd_gpu_gfx1033: {extends: .rdna}
amd_gpu_gfx1034: {extends: .rdna}
amd_gpu_gfx1035: {extends: .rdna}
amd_gpu_gfx1036: {extends: .rdna}
amd_gpu_gfx1100:
  extends: .rdna
  products: [Radeon RX 7900, Radeon RX 7900 XTX, Radeon RX 7900 XT, Radeon RX 7900 GRE, Radeon PRO W7900,
    Radeon PRO W7800]
amd_gpu_gfx1101: {extends: .rdna, products: [Radeon RX 7800 XT, Radeon RX 7700 XT]}
amd_gpu_gfx1102: {extends: .rdna, products: [Radeon RX 7600]}
amd_gpu_gfx1103: {extends: .rdna, products: [Radeon 780M]}
amd_gpu_gfx1150: {extends: .rdna, products: [Radeon 890M]}
amd_gpu_gfx1151: {extends: .rdna, products: [Radeon 8060S, Strix Halo]}
amd_gpu_gfx1152: {extends: .rdna}
amd_gpu_gfx1153: {extends: .rdna}
amd_gpu_gfx1154: {extends: .rdna}
amd_gpu_gfx1170: {extends: .rdna}
amd_gpu_gfx1171: {extends: .rdna}
amd_gpu_gfx1172: {extends: .rdna}
amd_gpu_gfx1200: {extends: .rdna, products: [Radeon RX 9060 XT, Radeon RX 9060]}
amd_gpu_gfx1201: {extends: .rdna, products: [Radeon RX 9070, Radeon RX 9070 XT, Radeon AI PRO R9700]}
amd_gpu_gfx10_1_generic: {extends: .rdna}
amd_gpu_gfx10_3_generic: {extends: .rdna}
amd_gpu_gfx11_generic: {extends: .rdna}
amd_gpu_gfx11_7_generic: {extends: .rdna}
amd_gpu_gfx12_generic: {extends: .rdna}

.wave32: {extends: .gcn, sub-group-sizes: [32]}
amd_gpu_gfx1250: {extends: .wave32}
amd_gpu_gfx1251: {extends: .wave32}
amd_gpu_gfx1310: {extends: .wave32}
amd_gpu_gfx12_5_generic: {extends: .wave32}
amd_gpu_gfx13_generic: {extends: .wave32}
