; A float kernel and a double kernel, annotated as DPC++ annotates them.
; scripts/demo splits this where there is no compiler. After a change: llvm-as < demo.ll > demo.bc
source_filename = "demo.ll"
target datalayout = "e-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-n8:16:32:64-G1"
target triple = "spir64-unknown-unknown"

define spir_kernel void @_ZTS5Halve(ptr addrspace(1) %x) #0 {
  %old = load float, ptr addrspace(1) %x, align 4
  %new = fmul float %old, 0.5
  store float %new, ptr addrspace(1) %x, align 4
  ret void
}

define spir_kernel void @_ZTS5Third(ptr addrspace(1) %x) #0 !sycl_used_aspects !0 {
  %old = load double, ptr addrspace(1) %x, align 8
  %new = fdiv double %old, 3.0
  store double %new, ptr addrspace(1) %x, align 8
  ret void
}

attributes #0 = { nounwind "sycl-module-id"="demo.ll" }

!0 = !{!1}
!1 = !{!"fp64", i32 6}
