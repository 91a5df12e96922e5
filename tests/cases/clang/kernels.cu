// Kernels for both CUDA and HIP that need no SDK; the same four as in kernels.cl.
#define DEVICE __attribute__((device))
#define KERNEL extern "C" __attribute__((global))
#ifdef __HIP__
#define THREAD __builtin_amdgcn_workitem_id_x()
#define BARRIER __builtin_amdgcn_s_barrier()
#else
#define THREAD __nvvm_read_ptx_sreg_tid_x()
#define BARRIER asm volatile("bar.sync 0;" ::: "memory")
#endif

struct Particle {
  float position[4];
  int steps[3];
};

__attribute__((constant)) static constexpr int primes[] = {2, 3, 5, 7, 11};
DEVICE int launches;

extern "C" {
DEVICE __attribute__((noinline)) int prime(int i) { return primes[i % 5]; }
DEVICE __attribute__((noinline)) double third(double x) { return x / 3; }
DEVICE int never_called(int x) { return -x; }
}

KERNEL void advance(Particle *all, Particle by) {
  Particle &own = all[THREAD];
  for (int i = 0; i < 4; ++i) own.position[i] += by.position[3 - i];
  for (int i = 0; i < 3; ++i) own.steps[i] += prime(by.steps[i]);
}

KERNEL __attribute__((launch_bounds(8))) void reverse(int *data) {
  __attribute__((shared)) int tile[8];
  tile[THREAD] = prime(data[THREAD]);
  BARRIER;
  __atomic_fetch_add(&launches, tile[7 - THREAD], __ATOMIC_RELAXED);
}

KERNEL void in_double(double *x) { *x = third(*x); }

KERNEL void in_half(_Float16 *x, int how) {
  switch (how) {
  case 0: *x *= 2; break;
  case 5: *x = -*x; break;
  default: *x = 0;
  }
}
