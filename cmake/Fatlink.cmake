# Compiles and links a target's SYCL device code through fatlink:
#
#   include(Fatlink.cmake)
#   fatlink_enable(<target> [DEVICE_CONFIG <file>...])
#
# Device code in a static, object or interface library is linked with whatever uses the library,
# so there the setting passes on to those targets. FATLINK_EXECUTABLE names the program if it is
# not on PATH.
#
# `fatlink link` becomes the launcher of both. The link also gets a folder of shims,
# which carries the device configuration, and which does the work where CMake has no launchers
# (before 3.21) or where a generator expression hides that a target uses a library.

include_guard(GLOBAL)

# STEP is COMPILER or LINKER.
function(_fatlink_launch target step)
  get_target_property(launcher ${target} CXX_${step}_LAUNCHER)
  if(NOT launcher)
    set(launcher "")
  endif()
  if(launcher MATCHES "fatlink[^;]*;link(;|$)")
    return()
  elseif(step MATCHES "^COMPILER$")
    # It takes its own place underneath a wrapper such as ccache.
    set(launcher "${FATLINK_EXECUTABLE}" link ${launcher})
  else()
    set(launcher ${launcher} "${FATLINK_EXECUTABLE}" link)
  endif()
  set_property(TARGET ${target} PROPERTY CXX_${step}_LAUNCHER ${launcher})
endfunction()

# A launcher does not pass from a library to its users, so they are looked for once all are known.
function(_fatlink_launch_users folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(waiting ${target} LINK_LIBRARIES)
    set(seen "")
    while(NOT "${waiting}" STREQUAL "")
      list(POP_FRONT waiting library)
      if(TARGET "${library}" AND NOT library IN_LIST seen)
        list(APPEND seen "${library}")
        get_target_property(is_enabled "${library}" FATLINK_ENABLED)
        if(is_enabled)
          _fatlink_launch(${target} LINKER)
        endif()
        get_target_property(further "${library}" INTERFACE_LINK_LIBRARIES)
        list(APPEND waiting ${further})
      endif()
    endwhile()
  endforeach()
  get_directory_property(folders DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(inner IN LISTS folders)
    _fatlink_launch_users("${inner}")
  endforeach()
endfunction()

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
  if(NOT type STREQUAL INTERFACE_LIBRARY)
    _fatlink_launch(${target} COMPILER)
  endif()
  if(type MATCHES "^(STATIC|OBJECT|INTERFACE)_LIBRARY$")
    target_link_options(${target} INTERFACE "$<BUILD_INTERFACE:-B${shims}>")
    foreach(file IN LISTS FATLINK_EXECUTABLE configs)
      set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_DEPENDS "$<BUILD_INTERFACE:${file}>")
    endforeach()
    get_property(is_deferred GLOBAL PROPERTY FATLINK_LOOKS_FOR_USERS)
    if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.21)
      set_property(TARGET ${target} PROPERTY FATLINK_ENABLED ON)
      if(NOT is_deferred)
        set_property(GLOBAL PROPERTY FATLINK_LOOKS_FOR_USERS ON)
        cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _fatlink_launch_users "${CMAKE_SOURCE_DIR}")
      endif()
    endif()
  else()
    _fatlink_launch(${target} LINKER)
    target_link_options(${target} PRIVATE "-B${shims}")
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${FATLINK_EXECUTABLE}" ${configs})
  endif()
endfunction()
