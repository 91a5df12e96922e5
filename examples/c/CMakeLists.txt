# cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX -DIMAGES=/path/to/images.o
cmake_minimum_required(VERSION 3.16)
project(fatlink_example C)

set(IMAGES "" CACHE FILEPATH "The wrapped object that was made from kernels.cpp")
find_package(fatlink 0.1 REQUIRED)
find_package(OpenCL REQUIRED)

foreach(library fatlink fatlink_static)
  add_executable(with_${library} main.c opencl.c ${IMAGES})
  target_link_libraries(with_${library} PRIVATE fatlink::${library} OpenCL::OpenCL)
endforeach()
