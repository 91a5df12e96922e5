// OpenCL C with no SYCL annotations: shared helpers, a table, local memory, fp64 and fp16.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

typedef struct {
  float4 position;
  int steps[3];
} Particle;

constant int primes[] = {2, 3, 5, 7, 11};

__attribute__((noinline)) int prime(int i) { return primes[i % 5]; }
__attribute__((noinline)) double third(double x) { return x / 3; }
int never_called(int x) { return -x; }

kernel void advance(global Particle *all, Particle by) {
  global Particle *own = all + get_global_id(0);
  own->position += by.position.wzyx;
  for (int i = 0; i < 3; ++i) own->steps[i] += prime(by.steps[i]);
}

__attribute__((reqd_work_group_size(8, 1, 1))) kernel void reverse(global int *data) {
  local int tile[8];
  tile[get_local_id(0)] = prime(data[get_global_id(0)]);
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_add(data, tile[7 - get_local_id(0)]);
}

kernel void in_double(global double *x) { *x = third(*x); }

kernel void in_half(global half *x, int how) {
  switch (how) {
  case 0: *x *= (half)2; break;
  case 5: *x = -*x; break;
  default: *x = 0;
  }
}
