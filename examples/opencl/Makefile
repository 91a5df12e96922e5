# Builds OpenCL C kernels into libkernels.so, and a program that loads and runs them:
#
#   make run
#
# It needs fatlink and DPC++ on PATH, and libfatlink where pkg-config finds it. Any clang that
# is no newer than DPC++'s own LLVM can be the front end.

FATLINK ?= fatlink
CLANG ?= icx
TARGETS ?= spir64_x86_64

HERE := $(dir $(lastword $(MAKEFILE_LIST)))
DPCPP := $(dir $(shell command -v icpx))..
LIBFATLINK := $(shell pkg-config --cflags --libs fatlink) \
              -Wl,-rpath,$(shell pkg-config --variable=libdir fatlink)

.PHONY: run
run: main libkernels.so
	./main ./libkernels.so

kernels.bc: $(HERE)kernels.cl
	$(CLANG) -x cl -cl-std=CL2.0 -target spir64 -O2 -c -emit-llvm $< -o $@

# The + lets fatlink share the job slots of make -j.
kernels.o: kernels.bc
	+$(FATLINK) bundle $< --targets $(TARGETS) -o $@

libkernels.so: kernels.o
	$(CC) -shared $< $(LIBFATLINK) -o $@

main: $(HERE)main.c $(HERE)../c/opencl.c
	$(CC) $(CFLAGS) -idirafter $(DPCPP)/include $^ $(LIBFATLINK) -L$(DPCPP)/lib -lOpenCL -ldl -o $@
