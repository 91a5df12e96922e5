# The built-in device table. docs/device-configuration.md describes the keys.

spir64: {aliases: [spirv64]}
spir: {aliases: [spirv32]}
native_cpu: {architecture: native_cpu, aspects: [cpu], absent-aspects: [gpu, accelerator]}
spir64_x86_64:
  aliases: [x86_64]
  architecture: cpu
  aspects: [cpu, fp16, fp64, atomic64]
  absent-aspects: [gpu, accelerator]
  sub-group-sizes: [4, 8, 16, 32, 64]
  aot-toolchain: opencl-aot
intel_cpu_spr: {extends: spir64_x86_64, instruction-set: avx512}
intel_cpu_gnr: {extends: intel_cpu_spr}
intel_cpu_dmr: {extends: intel_cpu_spr}
.gpu: {aspects: [gpu], absent-aspects: [cpu, accelerator]}
spir64_gen: {extends: .gpu, architecture: spir64_gen, aot-toolchain: ocloc}
.intel: {extends: .gpu, aspects: [fp16, atomic64], max-argument-bytes: 2048, sub-group-sizes: [8, 16, 32]}
.fp64: {extends: .intel, aspects: [fp64]}
.no-fp64: {extends: .intel, absent-aspects: [fp64]}
.simd16: {extends: .fp64, sub-group-sizes: [16, 32]}
intel_gpu_bdw: {extends: .fp64, ip-versions: [8.0.0]}
intel_gpu_skl: {extends: .fp64, ip-versions: [9.0.9]}
intel_gpu_kbl: {extends: .fp64, ip-versions: [9.1.9]}
intel_gpu_cfl: {extends: .fp64, ip-versions: [9.2.9]}
intel_gpu_apl: {extends: .fp64, ip-versions: [9.3.0], aliases: [intel_gpu_bxt]}
intel_gpu_glk: {extends: .fp64, ip-versions: [9.4.0]}
intel_gpu_whl: {extends: .fp64, ip-versions: [9.5.0]}
intel_gpu_aml: {extends: .fp64, ip-versions: [9.6.0]}
intel_gpu_cml: {extends: .fp64, ip-versions: [9.7.0]}
intel_gpu_mtl_u: {extends: .fp64, ip-versions: [12.70.4], aliases: [intel_gpu_mtl_s, intel_gpu_arl_u, intel_gpu_arl_s]}
intel_gpu_mtl_h: {extends: .fp64, ip-versions: [12.71.4], compatible-binaries: [12.70.4]}
intel_gpu_arl_h: {extends: .fp64, ip-versions: [12.74.4]}
intel_gpu_icllp: {extends: .no-fp64, ip-versions: [11.0.0], aliases: [intel_gpu_icl]}
intel_gpu_ehl: {extends: .no-fp64, ip-versions: [11.2.0], aliases: [intel_gpu_jsl]}
intel_gpu_tgllp: {extends: .no-fp64, ip-versions: [12.0.0], aliases: [intel_gpu_tgl]}
intel_gpu_rkl: {extends: .no-fp64, ip-versions: [12.1.0]}
intel_gpu_adl_s: {extends: .no-fp64, ip-versions: [12.2.0], aliases: [intel_gpu_rpl_s]}
intel_gpu_adl_p: {extends: .no-fp64, ip-versions: [12.3.0]}
intel_gpu_adl_n: {extends: .no-fp64, ip-versions: [12.4.0]}
intel_gpu_dg1: {extends: .no-fp64, ip-versions: [12.10.0]}
intel_gpu_acm_g10: {extends: .no-fp64, ip-versions: [12.55.8], aliases: [intel_gpu_dg2_g10]}
intel_gpu_acm_g11: {extends: .no-fp64, ip-versions: [12.56.5], aliases: [intel_gpu_dg2_g11], compatible-binaries: [12.55.8]}
intel_gpu_acm_g12: {extends: .no-fp64, ip-versions: [12.57.0], aliases: [intel_gpu_dg2_g12], compatible-binaries: [12.55.8]}
intel_gpu_pvc: {extends: .simd16, ip-versions: [12.60.7]}
intel_gpu_pvc_vg: {extends: .simd16, ip-versions: [12.61.7]}
intel_gpu_bmg_g21: {extends: .simd16, ip-versions: [20.1.4]}
intel_gpu_bmg_g31: {extends: .simd16, ip-versions: [20.2.0], compatible-binaries: [20.1.0]}
intel_gpu_lnl_m: {extends: .simd16, ip-versions: [20.4.4], compatible-binaries: [20.1.0]}
intel_gpu_ptl_h: {extends: .simd16, ip-versions: [30.0.4]}
intel_gpu_ptl_u: {extends: .simd16, ip-versions: [30.1.1], compatible-binaries: [30.0.4]}
intel_gpu_wcl: {extends: .simd16, ip-versions: [30.3.0], compatible-binaries: [30.0.4]}
nvptx64: {extends: .gpu, architecture: nvptx64, aspects: [fp64], sub-group-sizes: [32]}
nvidia_gpu_sm_50: {extends: nvptx64}
nvidia_gpu_sm_52: {extends: nvptx64}
nvidia_gpu_sm_53: {extends: nvptx64}
nvidia_gpu_sm_60: {extends: nvptx64}
nvidia_gpu_sm_61: {extends: nvptx64}
nvidia_gpu_sm_62: {extends: nvptx64}
nvidia_gpu_sm_70: {extends: nvptx64}
nvidia_gpu_sm_72: {extends: nvptx64}
nvidia_gpu_sm_75: {extends: nvptx64}
nvidia_gpu_sm_80: {extends: nvptx64}
nvidia_gpu_sm_86: {extends: nvptx64}
nvidia_gpu_sm_87: {extends: nvptx64}
nvidia_gpu_sm_89: {extends: nvptx64}
nvidia_gpu_sm_90: {extends: nvptx64}
nvidia_gpu_sm_90a: {extends: nvptx64}
nvidia_gpu_sm_100: {extends: nvptx64}
nvidia_gpu_sm_100f: {extends: nvptx64}
nvidia_gpu_sm_100a: {extends: nvptx64}
nvidia_gpu_sm_120: {extends: nvptx64}
nvidia_gpu_sm_120f: {extends: nvptx64}
nvidia_gpu_sm_120a: {extends: nvptx64}
amdgcn: {extends: .gpu, architecture: amdgcn, aspects: [fp64]}
amd_gpu_gfx700: {extends: amdgcn}
amd_gpu_gfx701: {extends: amdgcn}
amd_gpu_gfx702: {extends: amdgcn}
amd_gpu_gfx703: {extends: amdgcn}
amd_gpu_gfx704: {extends: amdgcn}
amd_gpu_gfx705: {extends: amdgcn}
amd_gpu_gfx801: {extends: amdgcn}
amd_gpu_gfx802: {extends: amdgcn}
amd_gpu_gfx803: {extends: amdgcn}
amd_gpu_gfx805: {extends: amdgcn}
amd_gpu_gfx810: {extends: amdgcn}
amd_gpu_gfx900: {extends: amdgcn}
amd_gpu_gfx902: {extends: amdgcn}
amd_gpu_gfx904: {extends: amdgcn}
amd_gpu_gfx906: {extends: amdgcn}
amd_gpu_gfx908: {extends: amdgcn}
amd_gpu_gfx909: {extends: amdgcn}
amd_gpu_gfx90a: {extends: amdgcn}
amd_gpu_gfx90c: {extends: amdgcn}
amd_gpu_gfx942: {extends: amdgcn}
amd_gpu_gfx1010: {extends: amdgcn}
amd_gpu_gfx1011: {extends: amdgcn}
amd_gpu_gfx1012: {extends: amdgcn}
amd_gpu_gfx1013: {extends: amdgcn}
amd_gpu_gfx1030: {extends: amdgcn}
amd_gpu_gfx1031: {extends: amdgcn}
amd_gpu_gfx1032: {extends: amdgcn}
amd_gpu_gfx1033: {extends: amdgcn}
amd_gpu_gfx1034: {extends: amdgcn}
amd_gpu_gfx1035: {extends: amdgcn}
amd_gpu_gfx1036: {extends: amdgcn}
amd_gpu_gfx1100: {extends: amdgcn}
amd_gpu_gfx1101: {extends: amdgcn}
amd_gpu_gfx1102: {extends: amdgcn}
amd_gpu_gfx1103: {extends: amdgcn}
amd_gpu_gfx1150: {extends: amdgcn}
amd_gpu_gfx1151: {extends: amdgcn}
amd_gpu_gfx1200: {extends: amdgcn}
amd_gpu_gfx1201: {extends: amdgcn}
