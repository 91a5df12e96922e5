# Links a target's SYCL device code through fatlink:
#
#   include(Fatlink.cmake)
#   fatlink_enable(<target> [DEVICE_CONFIG <file>...])
#
# Device code in a static, object or interface library is linked with whatever uses the library,
# so there the setting passes on to those targets. FATLINK_EXECUTABLE names the program if it is
# not on PATH.

include_guard(GLOBAL)

function(fatlink_enable target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" DEVICE_CONFIG)
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "fatlink_enable: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT CMAKE_CXX_COMPILER_ID MATCHES "^(IntelLLVM|Clang)$")
    message(FATAL_ERROR "fatlink_enable: ${CMAKE_CXX_COMPILER} is not DPC++; "
                        "configure with -DCMAKE_CXX_COMPILER=icpx")
  endif()
  find_program(FATLINK_EXECUTABLE fatlink HINTS "$ENV{HOME}/.cargo/bin" DOC "The fatlink program")
  if(NOT FATLINK_EXECUTABLE)
    message(FATAL_ERROR "fatlink_enable: cannot find fatlink; put it on PATH, "
                        "or configure with -DFATLINK_EXECUTABLE=/path/to/fatlink")
  endif()

  set(configs "")
  set(flags "")
  foreach(config IN LISTS arg_DEVICE_CONFIG)
    get_filename_component(config "${config}" ABSOLUTE)
    list(APPEND configs "${config}")
    list(APPEND flags --device-config "${config}")
  endforeach()

  # A folder carries its device configuration, so each set of files has its own.
  string(SHA1 name "${configs}")
  string(SUBSTRING "${name}" 0 8 name)
  set(shims "${CMAKE_BINARY_DIR}/fatlink-shims-${name}")
  execute_process(COMMAND "${FATLINK_EXECUTABLE}" shims --dir "${shims}" ${flags}
                  RESULT_VARIABLE status ERROR_VARIABLE messages OUTPUT_QUIET)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "fatlink_enable: ${FATLINK_EXECUTABLE} failed (${status}): ${messages}")
  endif()

  get_target_property(type ${target} TYPE)
  if(type MATCHES "^(STATIC|OBJECT|INTERFACE)_LIBRARY$")
    target_link_options(${target} INTERFACE "$<BUILD_INTERFACE:-B${shims}>")
    foreach(file IN LISTS FATLINK_EXECUTABLE configs)
      set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_DEPENDS "$<BUILD_INTERFACE:${file}>")
    endforeach()
  else()
    target_link_options(${target} PRIVATE "-B${shims}")
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${FATLINK_EXECUTABLE}" ${configs})
  endif()
endfunction()
